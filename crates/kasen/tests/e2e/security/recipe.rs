//! Security: recipe.

mod membership;
mod offsets;
mod random;
mod records;
mod rig;

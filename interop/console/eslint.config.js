import js from "@eslint/js";

// For these scripts and for the console's own. tsc knows the globals of both, and finds undefined names.
export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-undef": "off", "prefer-const": "error" } },
];

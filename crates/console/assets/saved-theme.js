// Not a module: it must run before the first paint, or the other theme would flash.
try {
  document.documentElement.dataset.theme = localStorage.getItem("kasen-theme") ?? "system";
} catch {
  // A browser that forbids storage follows the system.
}

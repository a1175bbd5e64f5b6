// The only place that makes elements. Strings become text nodes, so nothing that a user wrote is parsed.

/** @typedef {Node | string | number | false | null | undefined | Child[]} Child */
/** @typedef {(event: any) => unknown} Handler */
/** @typedef {Record<string, string | number | boolean | null | undefined | Handler | Record<string, string>>} Properties */

/** Kept beside the elements, so that `patch` can swap them. @type {WeakMap<EventTarget, Record<string, Handler>>} */
const handlers = new WeakMap();
/** @type {WeakMap<Node, string>} */
const keys = new WeakMap();

/**
 * An HTML element. `key` tells `patch` which elements are the same, and `onNAME` handles an event.
 * @param {string} selector A tag and its classes, such as `div.card`.
 * @param {Properties} [properties]
 * @param {Child[]} children
 */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), classes, properties, children);
}

/** @param {string} selector @param {Properties} [properties] @param {Child[]} children */
export function svg(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, properties, children);
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element @param {string[]} classes @param {Properties} properties @param {Child[]} children
 */
function fill(element, classes, properties, children) {
  /** @type {Record<string, Handler>} */
  const own = {};
  for (const [name, value] of Object.entries(properties)) {
    if (value === null || value === undefined) continue;
    if (typeof value === "function") own[name.slice(2)] = value;
    else if (name === "key") keys.set(element, String(value));
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("aria-")) element.setAttribute(name, String(value));
    else if (value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  // The selector's class comes first, since `patch` knows an element without a key by it.
  if (classes.length > 0) element.setAttribute("class", [...classes, ...element.classList].join(" "));
  listen(element, own);
  for (const node of nodesOf(children)) element.append(node);
  return element;
}

/** @param {Element} element @param {Record<string, Handler>} own */
function listen(element, own) {
  handlers.set(element, own);
  for (const type of Object.keys(own)) element.addEventListener(type, dispatch);
}

/** @this {Element} @param {Event} event */
function dispatch(event) {
  handlers.get(this)?.[event.type]?.(event);
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === null || child === undefined || child === false || child === "") return [];
  return [child instanceof Node ? child : document.createTextNode(String(child))];
}

/**
 * Makes `parent` show `content` by changing only what differs. So a refresh leaves the focus, the
 * selection, scroll positions and half-typed text alone.
 * @param {Element} parent @param {Child} content
 */
export function patch(parent, content) {
  /** @param {Node} node */
  const identity = (node) =>
    `${node.nodeName} ${keys.get(node) ?? (node instanceof Element ? node.classList[0] : "")}`;
  const old = Map.groupBy(parent.childNodes, identity);
  const wanted = nodesOf(content).map((fresh) => {
    const match = old.get(identity(fresh))?.shift();
    return match ? update(match, fresh) : fresh;
  });
  for (const node of [...old.values()].flat()) node.remove();

  let next = parent.firstChild;
  for (const node of wanted) {
    // Moving a node would drop its focus or selection, so the others move around it.
    while (next && next !== node && node.parentNode === parent && isInUse(node)) {
      next = next.nextSibling;
      next?.previousSibling?.remove();
    }
    if (next === node) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {Node} node */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection?.type === "Range" && selection.containsNode(node, true);
}

/** @param {Node} node @param {Node} fresh */
function update(node, fresh) {
  if (!(node instanceof HTMLElement || node instanceof SVGElement) || !(fresh instanceof Element)) {
    if (node.nodeValue !== fresh.nodeValue && !isSelected(node)) node.nodeValue = fresh.nodeValue;
    return node;
  }
  const isValueNew = node.getAttribute("value") !== fresh.getAttribute("value");
  const isCheckNew = node.hasAttribute("checked") !== fresh.hasAttribute("checked");
  for (const name of node.getAttributeNames()) {
    // Whether a `details` is open is the reader's choice.
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) === value) continue;
    // The Content-Security-Policy forbids the attribute, but not the object model.
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  if (node instanceof HTMLInputElement) {
    if (isValueNew && node.value !== node.defaultValue) node.value = node.defaultValue;
    if (isCheckNew) node.checked = node.defaultChecked;
  }
  listen(node, handlers.get(fresh) ?? {});
  patch(node, [...fresh.childNodes]);
  return node;
}

// Builds elements. Every string that reaches the page passes through here, and becomes visible text.

import { plain, visible } from "./text.js";

/** @typedef {Node | string | false | null | undefined} Leaf */
/** @typedef {Leaf | Children} Child */
/** @typedef {{ [at: number]: Child, length: number }} Children */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/**
 * @param {Element} parent
 * @param {Child} child
 */
export function add(parent, child) {
  if (!child) return;
  if (typeof child === "string") parent.append(...visible(child));
  else if (child instanceof Node) parent.append(child);
  else for (const each of Array.from(child)) add(parent, each);
}

/**
 * Replaces an element's content.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  add(parent, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : plain(String(value)));
  }
  add(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

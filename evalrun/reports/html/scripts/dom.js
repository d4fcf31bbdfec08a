// Builds elements. Strings only ever become text nodes, so nothing in a case or an answer is read as markup.
// The scripts of a page are joined into one module, and share their top-level names.

const byId = (id) => document.getElementById(id);
const present = (value) => value !== undefined && value !== null && value !== false && value !== "";

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (present(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (present(child)) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** The gate's sentences put commands between backticks. */
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
}

function badge(tone, text) {
  return html("span", { class: "badge", "data-tone": tone }, text);
}

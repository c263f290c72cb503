// Describes elements as plain values, and makes the document match them. A string only ever
// becomes a text node, so nothing from a model or a worker is read as markup.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// `name` is a tag and its classes, as in "div.row". A property that begins with "--" is a CSS
// variable, and one that begins with "on" is a handler. Children that are false or empty are
// left out.
export function h(name, properties, ...children) {
  const [tag, ...classes] = name.split(".");
  const all = present([classes, properties?.class]).join(" ");
  return { tag, properties: { ...properties, class: all }, children };
}

// Elements are kept where they can be, and with them their focus, selection and animations.
export function render(parent, ...children) {
  const wanted = present(children);
  let node = parent.firstChild;
  for (const child of wanted) {
    const isElement = typeof child === "object";
    if (node?.nodeName.toLowerCase() !== (isElement ? child.tag : "#text")) {
      const fresh = isElement ? create(parent, child.tag) : new Text();
      if (node) node.replaceWith(fresh);
      else parent.append(fresh);
      node = fresh;
    }
    if (isElement) update(node, child);
    else if (node.data !== String(child)) node.data = child;
    node = node.nextSibling;
  }
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function create(parent, tag) {
  return document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
}

const applied = new WeakMap();

function update(element, { properties, children }) {
  const before = applied.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...properties })) {
    const value = properties[name] ?? null;
    if (value === (before[name] ?? null)) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.startsWith("on")) element[name] = value;
    else if (value === null) element.removeAttribute(name);
    else element.setAttribute(name, value);
  }
  applied.set(element, properties);
  render(element, children);
}

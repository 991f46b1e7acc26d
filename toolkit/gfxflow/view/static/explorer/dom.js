// Making elements. Text from the binary only ever becomes text nodes.

const ROW_HEIGHT = 17; // of an instruction, as in view/scene.py

const hex = (address) => `0x${address.toString(16)}`;
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...present(children));
  return element;
}

function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function fill(element, ...children) {
  element.replaceChildren(...present(children));
}

function button(text, title, onclick) {
  return h("button", { className: "gf-button", title, ariaLabel: title, onclick }, text);
}

function more(number) {
  return number > 0 && h("p", { className: "gf-dim" }, `and ${number.toLocaleString("en")} more`);
}

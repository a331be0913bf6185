// The edge that sets the width of the timeline, by pointer or by arrow keys.

import { h } from "./dom.js";

export function splitter() {
  const label = "Width of the timeline";
  const edge = h("span", {
    className: "splitter",
    role: "separator",
    ariaLabel: label,
    tabIndex: 0,
  });
  const apply = () => document.body.style.setProperty("--aside", localStorage.aside ?? "");
  function moveTo(/** @type {number} */ left) {
    localStorage.aside = `${innerWidth - left}px`;
    apply();
  }
  edge.onpointerdown = (event) => {
    event.preventDefault();
    edge.setPointerCapture(event.pointerId);
  };
  edge.onpointermove = ({ pointerId, clientX }) =>
    edge.hasPointerCapture(pointerId) && moveTo(clientX);
  edge.onkeydown = ({ key }) => {
    const step = { ArrowLeft: -40, ArrowRight: 40 }[key];
    if (step) moveTo(edge.getBoundingClientRect().left + step);
  };
  apply();
  return edge;
}

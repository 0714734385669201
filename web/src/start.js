// What the server tells the page before it draws anything: presets, units and colours.

/** @type {Start} */
export const start = await (await fetch("page/start")).json();

start.colours.series.forEach((colour, index) =>
  document.documentElement.style.setProperty(`--series-${index}`, colour),
);

// Draws the map of a large cluster, and says what is under the pointer on it and on charts.
"use strict";

// Trouble differs from health in shape too, for those who cannot tell red from green.
const CELLS = {
  i: { words: "ready, idle", colour: "--good", strength: 0.2 },
  p: { words: "ready, partly in use", colour: "--good", strength: 0.42 },
  f: { words: "ready, full", colour: "--good", strength: 0.66 },
  w: { words: "ready, with a warning", colour: "--warn", shape: "ring" },
  u: { words: "not heard from yet", colour: "--muted", strength: 0.35 },
  g: { words: "gated", colour: "--warn", shape: "triangle" },
  r: { words: "drained", colour: "--held", shape: "disc" },
  x: { words: "down", colour: "--bad", shape: "cross" },
};
const layouts = new WeakMap();

function drawCell(pen, { shape }, x, y, side) {
  pen.beginPath();
  pen.lineWidth = Math.max(side / (shape === "cross" ? 3.2 : 6), 1.5);
  const [near, far] = [pen.lineWidth / 2, side - pen.lineWidth / 2];
  const trace = (...corners) => corners.forEach(([across, down]) => pen.lineTo(x + across, y + down));
  if (shape === "disc") pen.arc(x + side / 2, y + side / 2, side / 2, 0, 2 * Math.PI);
  else if (shape === "triangle") trace([side / 2, 0], [side, side], [0, side]);
  else if (shape === "cross") trace([near, near], [far, far], [side / 2, side / 2], [far, near], [near, far]);
  else if (shape === "ring") pen.roundRect(x + near, y + near, far - near, far - near, side / 6);
  else pen.roundRect(x, y, side, side, side / 5);
  shape === "cross" || shape === "ring" ? pen.stroke() : pen.fill();
}

function drawMap() {
  const map = document.querySelector(".map");
  if (!map) return;
  const style = getComputedStyle(map);
  const room = Math.max(innerHeight * 0.5, 300) * devicePixelRatio;
  for (const canvas of map.querySelectorAll("canvas")) {
    const width = Math.floor(canvas.clientWidth * devicePixelRatio);
    const fitting = Math.floor(Math.sqrt((width * room) / map.dataset.total));
    const pitch = Math.max(Math.min(fitting, Math.floor(width / 20)), 6);
    const side = pitch - Math.max(Math.round(pitch / 7), 1);
    const [columns, { cells }] = [Math.max(Math.floor(width / pitch), 1), canvas.dataset];
    Object.assign(canvas, { width, height: Math.ceil(cells.length / columns) * pitch });
    layouts.set(canvas, { pitch, columns });
    const pen = canvas.getContext("2d");
    pen.lineJoin = pen.lineCap = "round";
    for (const [code, cell] of Object.entries(CELLS)) {
      pen.fillStyle = pen.strokeStyle = style.getPropertyValue(cell.colour);
      pen.globalAlpha = cell.strength ?? 1;
      // Among thousands of small cells, one in trouble must still be seen from across a room.
      const extra = cell.shape && cell.shape !== "ring" ? Math.min(Math.max(12 - side, 0), 4) / 2 : 0;
      for (let at = cells.indexOf(code); at >= 0; at = cells.indexOf(code, at + 1)) {
        drawCell(pen, cell, (at % columns) * pitch - extra, Math.floor(at / columns) * pitch - extra, side + 2 * extra);
      }
    }
    if (side >= 26 * devicePixelRatio) numberCells(canvas, pen, side, style);
  }
}

function numberCells(canvas, pen, side, style) {
  const { pitch, columns } = layouts.get(canvas);
  Object.assign(pen, { font: `${side * 0.32}px ${style.fontFamily}`, textAlign: "center", textBaseline: "middle" });
  Object.assign(pen, { fillStyle: style.color, globalAlpha: 0.85 });
  canvas.dataset.names.split(" ").forEach((name, at) => {
    if (!"ipfwu".includes(canvas.dataset.cells[at])) return;
    const [x, y] = [at % columns, Math.floor(at / columns)].map((place) => place * pitch + side / 2);
    pen.fillText(name.match(/\d{0,4}$/)[0], x, y);
  });
}

function nodeAt({ target, offsetX, offsetY }) {
  if (!layouts.has(target)) return null;
  const { pitch, columns } = layouts.get(target);
  const [column, row] = [offsetX, offsetY].map((offset) => Math.floor((offset * devicePixelRatio) / pitch));
  const at = row * columns + column;
  const name = column < columns && target.dataset.names.split(" ")[at];
  if (!name) return null;
  const note = new Map(Object.entries(JSON.parse(target.dataset.notes))).get(name);
  return { name, text: `${name}: ${CELLS[target.dataset.cells[at]].words}${note ? `\n${note}` : ""}` };
}

function readingAt({ target, clientX }) {
  const chart = target.closest?.("[data-points]");
  if (!chart) return null;
  const box = chart.getBoundingClientRect();
  const distance = ([x]) => Math.abs(x - (100 * (clientX - box.left)) / box.width);
  const [, time, text] = JSON.parse(chart.dataset.points).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  return { text: `${text}\n${formatTime(new Date(time * 1000), "minute")}` };
}

document.addEventListener("pointermove", (event) => {
  const tip = document.getElementById("tip");
  tell("tip", (nodeAt(event) ?? readingAt(event))?.text ?? "");
  tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
  tip.style.top = `${event.clientY + 18}px`;
});
document.addEventListener("click", (event) => {
  const node = nodeAt(event);
  if (node) location.assign(`/nodes/${encodeURIComponent(node.name)}`);
});
document.addEventListener("refreshed", drawMap);
addEventListener("resize", drawMap);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);
drawMap();

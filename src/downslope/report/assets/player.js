// Draws the frames that Python worked out (see scene.py). It computes nothing about the descent.
"use strict";

const calm = matchMedia("(prefers-reduced-motion: reduce)");
const CONFIG = { displayModeBar: false, showSendToCloud: false, typesetMath: false, doubleClick: false };
const GLIDE_MS = 320;
const players = new Map();

function styled(layout) {
  const axis = (own) => ({
    fixedrange: true, automargin: true, zeroline: false, showline: true, separatethousands: true,
    gridcolor: "#edf0f4", linecolor: "#aab4c0", zerolinecolor: "#66707c",
    ...own,
    title: { standoff: 8, ...own.title },
  });
  return {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#1c2733" },
    margin: { l: 52, r: 14, t: 26, b: 42 },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false },
    showlegend: true,
    dragmode: false,
    ...layout,
    xaxis: axis(layout.xaxis),
    yaxis: axis(layout.yaxis),
  };
}

function between(from, to, share) {
  if (Array.isArray(to)) return to.map((each, at) => between(from[at], each, share));
  return from === null || to === null ? to : from + (to - from) * share;
}

// A trace as it looks `share` of the way from one frame to another. A single frame stands for all.
function resolve(value, from, to, share) {
  if (value === null || typeof value !== "object" || Array.isArray(value)) return value;
  const settled = share < 1 ? Math.min(from, to) : to;
  if (value.counts) return value.values.slice(0, value.counts[Math.min(settled, value.counts.length - 1)]);
  if (value.frames) {
    const at = (frame) => value.frames[Math.min(frame, value.frames.length - 1)];
    return value.glides && share < 1 ? between(at(from), at(to), share) : at(to);
  }
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, resolve(each, from, to, share)]));
}

function plot(charts, figures, from = 0, to = 0, share = 1) {
  figures.forEach(({ data, layout }, at) => {
    const traces = data.map((trace) => ({
      ...(trace.hovertemplate ? {} : { hoverinfo: "skip" }),
      ...resolve(trace, from, to, share),
    }));
    const size = { width: charts[at].clientWidth, height: charts[at].clientHeight };
    Plotly.react(charts[at], traces, { ...styled(layout), ...size }, CONFIG);
  });
}

// Charts that have no frames. They are drawn again only when their width changes.
function openStills(root) {
  const { figures } = JSON.parse(root.querySelector("script").textContent);
  let drawnWidth = 0;
  const draw = () => {
    if (!root.clientWidth || root.clientWidth === drawnWidth) return;
    drawnWidth = root.clientWidth;
    plot(root.querySelectorAll(".chart"), figures);
  };
  draw();
  new ResizeObserver(draw).observe(root);
}

class Player {
  constructor(root) {
    this.root = root;
    Object.assign(this, JSON.parse(this.find("script").textContent));
    this.charts = [...root.querySelectorAll(".chart")];
    this.steps = [...root.querySelectorAll(".words li")];
    this.last = this.steps.length - 1;
    this.frame = 0;
    this.timer = null;
    this.drawnWidth = 0;
    new ResizeObserver(() => {
      const isStale = this.drawnWidth && root.clientWidth && root.clientWidth !== this.drawnWidth;
      if (isStale) this.show(this.frame, false);
    }).observe(root);
    this.find(".scrub").addEventListener("input", (event) => this.jump(Number(event.target.value)));
    this.steps.forEach((step, frame) => step.addEventListener("click", () => this.jump(frame)));
    for (const button of root.querySelectorAll("button")) {
      button.addEventListener("click", () => this[button.dataset.do]());
      button.disabled = !this.last;
    }
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  open(opening = this.root.dataset.opening) {
    const plays = opening === "play" && !calm.matches && this.rest > 0;
    this.show(plays || opening === "start" ? 0 : this.rest, false);
    if (plays) this.play(900);
  }

  draw(from, to, share) {
    this.drawnWidth = this.root.clientWidth;
    plot(this.charts, this.figures, from, to, share);
  }

  show(frame, glides) {
    const from = this.frame;
    const began = performance.now();
    const tick = () => {
      const time = glides && !calm.matches ? Math.min(1, (performance.now() - began) / GLIDE_MS) : 1;
      this.draw(from, frame, time * (2 - time));
      if (time < 1) this.glide = requestAnimationFrame(tick);
    };
    this.frame = frame;
    this.tell();
    cancelAnimationFrame(this.glide);
    tick();
  }

  tell() {
    const step = this.steps[this.frame];
    const label = step.firstElementChild.textContent;
    this.steps.forEach((each, frame) => {
      each.classList.toggle("ahead", frame > this.frame);
      each.ariaCurrent = each === step ? "step" : null;
    });
    const list = step.parentElement;
    list.scrollTop = step.offsetTop - (list.clientHeight - step.offsetHeight) / 2;
    this.find(".where").textContent = label;
    this.find(".now").textContent = step.lastElementChild.textContent;
    Object.assign(this.find(".scrub"), { value: this.frame, ariaValueText: label });
  }

  // The first steps are slow enough to read; later ones hurry.
  play(wait = 0) {
    if (this.timer !== null) return this.pause();
    if (this.frame === this.last) {
      this.show(0, false);
      wait = 600;
    }
    const end = this.frame < this.rest ? this.rest : this.last;
    const next = () => {
      const isSlow = this.frame < 6 || calm.matches;
      this.show(Math.min(this.frame + 1, end), isSlow);
      if (this.frame === end) return this.pause();
      this.timer = setTimeout(next, isSlow ? 850 : 200);
    };
    this.timer = setTimeout(next, wait);
    this.find(".main").textContent = "Pause";
    this.find(".now").ariaLive = "off";
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = null;
    this.find(".main").textContent = "Play";
    this.find(".now").ariaLive = "polite";
  }

  jump(frame, glides = false) {
    this.pause();
    this.show(Math.max(0, Math.min(frame, this.last)), glides);
  }

  step() {
    this.jump(this.frame + 1, true);
  }

  back() {
    this.jump(this.frame - 1, true);
  }
}

// Keys go to the player that has the focus, or to one that leads the page. Buttons and sliders keep their own keys.
document.addEventListener("keydown", (event) => {
  const leads = players.size === 1 && document.querySelector(".stills, .player").matches(".player");
  const player = leads ? [...players.values()][0] : players.get(event.target.closest(".player"));
  const isTaken = event.target.matches(event.key === " " ? "button" : "input");
  if (!player || isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
  const action = {
    " ": () => player.play(),
    ArrowRight: () => player.step(),
    ArrowLeft: () => player.back(),
    Home: () => player.jump(0),
    End: () => player.jump(player.last),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
});

async function openAll() {
  document.querySelectorAll(".stills").forEach(openStills);
  for (const root of document.querySelectorAll(".player")) players.set(root, new Player(root));
  for (const [root, player] of players) {
    if (root.offsetParent && !player.drawnWidth) player.open();
    await new Promise((resume) => setTimeout(resume)); // Lets a long page scroll while its charts are drawn.
  }
  document.body.dataset.ready = "yes";
}

openAll();

if (window.frameElement) {
  const fit = () => (window.frameElement.style.height = `${document.body.offsetHeight + 2}px`);
  new ResizeObserver(fit).observe(document.body);
}

// The lesson's own controls: choosing among runs that Python made, and checking answers against Python's.
"use strict";

for (const chooser of document.querySelectorAll(".chooser")) {
  const choices = [...chooser.querySelectorAll(".choice")];
  chooser.querySelector(".pick").addEventListener("input", ({ target }) => {
    const chosen = choices[Number(target.value)];
    for (const choice of choices) {
      choice.hidden = choice !== chosen;
      players.get(choice.querySelector(".player")).pause();
    }
    if (target.type === "range") {
      chooser.querySelector("output").textContent = target.ariaValueText = chosen.dataset.name;
      chooser.querySelectorAll(".verdict").forEach((verdict, at) => (verdict.hidden = choices[at] !== chosen));
    }
    players.get(chosen.querySelector(".player")).open(target.type === "range" ? "end" : "play");
  });
}

for (const form of document.querySelectorAll(".exercise")) {
  const reply = form.querySelector(".reply");
  form.addEventListener("input", () => (reply.textContent = ""));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // "w = 4" and a whole sum that ends in "= 4" are answers too.
    const typed = form.elements.answer.value.split("=").pop().trim().replace(/\.$/, "").replace(",", ".").replace("−", "-");
    const isRight = typed !== "" && Math.abs(Number(typed) - Number(form.dataset.answer)) < 0.005;
    const replies = JSON.parse(form.dataset.replies);
    const why = replies[form.querySelector("[type=radio]") ? Number(typed) : isRight ? 0 : 1];
    reply.textContent = `${isRight ? "✓ Right." : "✗ Not yet."} ${why}`;
    reply.classList.toggle("right", isRight);
  });
}

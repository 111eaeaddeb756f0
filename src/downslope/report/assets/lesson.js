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
    }
    players.get(chosen.querySelector(".player")).open(target.type === "range" ? "end" : "play");
  });
}

for (const form of document.querySelectorAll(".exercise")) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const typed = form.elements.answer.value.trim().replace(",", ".").replace("−", "-");
    const isRight = typed !== "" && Math.abs(Number(typed) - Number(form.dataset.answer)) < 0.005;
    const replies = JSON.parse(form.dataset.replies);
    const why = replies[form.querySelector("[type=radio]") ? Number(typed) : isRight ? 0 : 1];
    const reply = form.querySelector(".reply");
    reply.textContent = `${isRight ? "✓ Right." : "✗ Not yet."} ${why}`;
    reply.classList.toggle("right", isRight);
  });
}

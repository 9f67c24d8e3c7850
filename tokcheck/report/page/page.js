// Without scripts the filters stay hidden, and every finding can still be opened.
const filters = document.getElementById("filters");
if (filters) {
  filters.hidden = false;
  filters.addEventListener("change", () => {
    const rule = filters.querySelector("select").value;
    const severities = [...filters.querySelectorAll("input:checked")].map((box) => box.value);
    const groups = [...document.querySelectorAll(".group")];
    for (const group of groups) {
      group.hidden = !severities.includes(group.dataset.severity) || (rule !== "" && group.dataset.rule !== rule);
      if (rule !== "" && !group.hidden) group.open = true;
    }
    document.getElementById("none").hidden = groups.some((group) => !group.hidden);
  });
}

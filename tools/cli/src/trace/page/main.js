// Wires the parts to one process of the trace, and to one selection.

function showProcess(process) {
  const selection = { allocation: null, column: -1 };
  const matrix = new Matrix(byName("matrix"), process, selection, select);
  const chart = new Chart(byName("chart"), process, selection, (column) => select(selection.allocation, column));
  const isTheDrivers = ({ kind }) => kind === "driver memory";

  function draw() {
    matrix.draw();
    chart.draw();
  }

  function filter() {
    const [matches, withDriver] = [matcher(byName("filter").value), byName("driver").checked];
    matrix.show(process.allocations.filter((a) => (withDriver || !isTheDrivers(a)) && matches(a)));
  }

  function select(allocation, column) {
    Object.assign(selection, { allocation, column });
    byName("details").replaceChildren(...details(process, selection));
    matrix.reveal();
    draw();
  }

  function showFinding(finding) {
    process.findings.forEach((other, index) => (buttons[index].ariaPressed = other === finding));
    const pick = (allocation) => select(allocation, selection.column);
    byName("graph").replaceChildren(finding?.pointers ? drawGraph(finding.pointers, process, pick) : "");
    byName("finding-text").textContent = finding?.text ?? "";
    select(process.allocations[finding?.allocations[0]], finding?.submissions[0] ?? -1);
  }

  const buttons = process.findings.map((finding) => {
    const button = html("button", {},
      html("b", {}, finding.kind), (finding.certain ? "" : "suspected: ") + finding.headline,
      finding.count > 1 && html("span", { class: "quiet" }, ` (${grouped(finding.count)} times)`));
    button.onclick = () => showFinding(finding);
    return button;
  });
  byName("finding-list").replaceChildren();
  buttons.forEach((button) => byName("finding-list").append(button));
  byName("no-findings").hidden = buttons.length > 0;
  byName("name").textContent = process.name;
  byName("totals").textContent = [
    ...process.devices,
    counted(process.allocations.filter((a) => !isTheDrivers(a)).length, "allocation"),
    counted(process.launches, "launch", "launches"),
    counted(process.submissions.length, "submission"),
    counted(process.findings.length, "finding"),
  ].join(" · ");
  byName("filter").oninput = byName("driver").onchange = () => (filter(), draw());
  byName("zoom-in").onclick = () => matrix.zoom(4);
  byName("zoom-out").onclick = () => matrix.zoom(1 / 4);
  byName("zoom-all").onclick = () => matrix.zoom(0);
  window.onresize = colourScheme.onchange = draw;
  filter();
  showFinding(process.findings[0]);
}

const colourScheme = matchMedia("(prefers-color-scheme: dark)");
const { skipped, processes } = JSON.parse(byName("data").textContent);
byName("damage").hidden = skipped === 0;
byName("damage").textContent = `The trace is cut short or damaged: ${counted(skipped, "byte")} could not be read.`;
if (processes.length === 0) {
  byName("totals").textContent = "The trace holds no records: no process used the driver.";
} else {
  const menu = byName("process");
  for (const { name, findings } of processes) {
    menu.append(html("option", {}, `${shorten(name, 90)} (${counted(findings.length, "finding")})`));
  }
  menu.hidden = processes.length === 1;
  byName("name").hidden = !menu.hidden;
  const first = (key) => processes.findIndex((process) => process[key].length > 0);
  menu.selectedIndex = [first("findings"), first("submissions"), 0].find((index) => index >= 0);
  menu.onchange = () => showProcess(unpack(processes[menu.selectedIndex]));
  document.querySelector("main").hidden = false;
  menu.onchange();
}

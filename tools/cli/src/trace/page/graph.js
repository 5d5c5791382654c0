// The pointer graph of a finding: the chain along the top, and its neighbours below.

const BOX = { width: 176, height: 58, argumentWidth: 92, gap: 62, pitch: 70 };
const CHAIN_END = 2;

// Each node has a column, and the link that leads to it from its parent.
function layOut({ chain, nearby, regions }) {
  const nodes = [];
  const placed = new Map();
  const regionOf = (id) => regions.find((region) => region.id === id);
  const add = (node) => (nodes.push(node), node);
  const follow = (link, parent, onChain) => {
    const from = parent ?? add({ column: 0, argument: link.from.argument, onChain });
    const node = add({ column: from.column + 1, parent: from, link, region: regionOf(link.to), onChain });
    placed.set(link.to, node);
    return node;
  };
  const hidden = chain.length - 2 * CHAIN_END;
  let last;
  chain.forEach((link, index) => {
    if (hidden < 2 || index < CHAIN_END || index >= CHAIN_END + hidden) last = follow(link, last, true);
    else if (index === CHAIN_END) last = add({ column: last.column + 1, parent: last, link, hidden, onChain: true });
  });
  for (const link of nearby) {
    const parent = placed.get(link.from.memory?.allocation);
    if (parent || !link.from.memory) follow(link, parent, false);
  }
  for (const region of chain.length ? [] : regions.filter(({ id }) => !placed.has(id))) {
    add({ column: 2, region, onChain: true });
  }

  const heights = [];
  for (const node of nodes) {
    node.row = Math.max(heights[node.column] ?? 0, node.parent?.row ?? 0);
    heights[node.column] = node.row + 1;
    node.width = node.column === 0 || node.hidden ? BOX.argumentWidth : BOX.width;
  }
  let x = 2;
  for (let column = 0; column < heights.length; column++) {
    const members = nodes.filter((node) => node.column === column);
    for (const node of members) [node.x, node.y] = [x, 2 + node.row * BOX.pitch];
    x += Math.max(0, ...members.map((node) => node.width)) + BOX.gap;
  }
  return { nodes, width: x - BOX.gap + 2, height: Math.max(0, ...heights.flat()) * BOX.pitch - 8 };
}

function verdictOf({ region, hidden, link, parent }) {
  if (hidden || !(region || link)) return "";
  if (!region) return "no allocation";
  const verdict = { undeclared: "not declared", freed: "freed" }[region.standing] ?? "";
  return parent ? verdict : verdict || "no chain";
}

function drawEdge({ parent, link, x, y }) {
  const [fromX, fromY, toY] = [parent.x + parent.width, parent.y + BOX.height / 2, y + BOX.height / 2];
  const bend = fromX + 12;
  const offset = link.from.memory?.offset;
  return [
    svg("path", { d: `M${fromX} ${fromY}H${bend}V${toY}H${x - 8}` }),
    svg("path", { class: "head", d: `M${x - 1} ${toY}l-9 -5v10z` }),
    offset !== undefined && svg("text", { x: x - 6, y: toY - 9, "text-anchor": "end" }, `+${offset}`),
  ];
}

function drawNode(node, process, select) {
  const { x, y, width, region } = node;
  const allocation = process.byId.get(region?.id);
  const verdict = verdictOf(node);
  const line = (row, text, name = "") => svg("text", { x: x + 9, y: y + 18 + 15 * row, class: name }, text);
  const lines = [];
  if (node.hidden) {
    lines.push(line(0.5, grouped(node.hidden), "title"), line(1.5, "more"));
  } else if (!region && !node.link) {
    lines.push(svg("text", { x: x + width / 2, y: y + 33, class: "title", "text-anchor": "middle" }, `argument ${node.argument}`));
  } else {
    const size = line(1, region ? bytesText(region.size) + (verdict && ", ") : "");
    size.append(svg("tspan", { class: "verdict" }, verdict));
    lines.push(line(0, region?.address ?? node.link.pointer, "title"), size);
    if (allocation) lines.push(line(2, shorten(nameOf(allocation), 23)));
  }
  const isMissing = verdict !== "" && node.onChain;
  const classes = [node.onChain && "chain", isMissing && "missing", node.hidden && "gap"];
  const group = svg("g", { class: classes.filter(Boolean).join(" ") },
    ...(node.parent ? drawEdge(node) : []),
    svg("rect", { x, y, width, height: BOX.height, rx: 6 }), ...lines);
  if (allocation) {
    fill(group, { role: "button", tabindex: 0 }, [svg("title", {}, allocation.stack)]);
    group.onclick = () => select(allocation);
    group.onkeydown = ({ key }) => key === "Enter" && select(allocation);
  }
  return group;
}

function drawGraph(pointers, process, select) {
  const { nodes, width, height } = layOut(pointers);
  if (nodes.length === 0) return "";
  const attributes = { viewBox: `0 0 ${width} ${height}`, width: "100%", "aria-label": "The pointers that lead from the arguments to the memory" };
  // The chain is drawn last, over the edges that branch from it.
  const drawn = nodes.reverse().map((node) => drawNode(node, process, select));
  const graph = svg("svg", attributes, ...drawn);
  Object.assign(graph.style, { maxWidth: `${width}px`, minWidth: `${0.8 * width}px` });
  return graph;
}


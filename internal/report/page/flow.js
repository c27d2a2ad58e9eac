
// The flow graph. Compilers lay GPU code out as nested regions, so the blocks stand in one column in
// address order: jumps forward run down its right side, and loops back up its left.

const node = {width: 132, height: 32, pitch: 54, top: 12};
const labelRoom = 42, laneRoom = 38;

function edgesOf(kernel, blocks) {
  const rows = new Map(blocks.map((block, row) => [block, row])), edges = [];
  for (const [from, block] of blocks.entries()) {
    const add = (index, count, call) => {
      const to = rows.get(kernel.blocks[index]);
      if (to != null) edges.push({from, to, count, call, side: to <= from ? -1 : to === from + 1 && !call ? 0 : 1});
    };
    for (const [index, count] of block.edges ?? []) add(index, count, false);
    if (block.callee != null) add(block.callee, block.executions, true);
  }
  return edges;
}

// assignLanes puts each edge of one side outside the shorter ones that it passes, and returns the lanes used.
function assignLanes(edges, rows) {
  const used = new Uint16Array(rows), length = edge => Math.abs(edge.to - edge.from);
  for (const edge of edges.sort((a, b) => length(a) - length(b))) {
    const passed = used.subarray(Math.min(edge.from, edge.to), Math.max(edge.from, edge.to) + 1);
    edge.lane = largest(passed, lane => lane);
    passed.fill(edge.lane + 1);
  }
  return largest(used, lane => lane);
}

function flowPane(kernel, blocks) {
  const edges = edgesOf(kernel, blocks), mostTaken = largest(edges, edge => edge.count);
  const step = {};
  for (const side of [-1, 1]) step[side] = Math.min(8, laneRoom / assignLanes(edges.filter(edge => edge.side === side), blocks.length));
  const half = node.width / 2 + labelRoom + laneRoom, height = node.top + blocks.length * node.pitch;
  const graph = svg('svg', {width: 2 * half, height, viewBox: `${-half} 0 ${2 * half} ${height}`, role: 'img', 'aria-label': 'Flow graph'});
  for (const block of kernel.blocks) Object.assign(block, {node: null, paths: []});
  const leaving = new Set();
  for (const edge of edges) {
    const key = `${edge.from} ${edge.side}`;
    const [path, ...rest] = drawEdge(edge, step[edge.side], mostTaken, leaving.has(key));
    leaving.add(key);
    blocks[edge.from].paths.push(path);
    graph.append(path, ...rest);
  }
  const most = largest(blocks, block => block.executed);
  for (const [row, block] of blocks.entries()) graph.append(drawNode(kernel, block, node.top + row * node.pitch, most));
  return pane('flow', 'Flow', 'times that waves took each edge', graph);
}

function drawEdge({from, to, count, call, side, lane}, step, most, second) {
  const top = row => node.top + row * node.pitch;
  const stroke = d => svg('path', {d, class: 'edge' + (call ? ' call' : side < 0 ? ' back' : ''),
    'stroke-width': (0.7 + 2.3 * Math.sqrt(count / (most || 1))).toFixed(1), opacity: count ? null : 0.35},
    svg('title', {}, `${call ? 'called' : 'taken'} ${many(count, 'time')}`));
  const label = (x, y, anchor) => svg('text', {x, y, 'text-anchor': anchor, class: count ? 'count' : 'count dim'}, brief(count));
  if (side === 0) {
    const start = top(from) + node.height, end = top(to);
    return [stroke(`M0 ${start}V${end - 5}`), svg('path', {class: 'tip', d: `M0 ${end}l-4 -6h8z`}), label(8, start + 14, 'start')];
  }
  const wall = side * node.width / 2, x = wall + side * (labelRoom + lane * step);
  const start = top(from) + node.height - (second ? -6 : 4), end = top(to) + 6, turn = Math.sign(end - start) * 5;
  const leave = second ? `M${wall - side * 8} ${start - 6}v6` : `M${wall} ${start}`;
  return [stroke(`${leave}H${x - side * 5}Q${x} ${start} ${x} ${start + turn}V${end - turn}Q${x} ${end} ${x - side * 5} ${end}H${wall + side * 5}`),
    svg('path', {class: 'tip', d: `M${wall} ${end}l${side * 6} -4v8z`}), label(wall + side * 4, start + (second ? 11 : -4), side < 0 ? 'end' : 'start')];
}

function drawNode(kernel, block, y, most) {
  const line = block.instructions.find(instruction => instruction.line)?.line;
  const lanes = block.showsLanes ? `, ${Math.round(block.active / block.executions)}/${block.lanes}` : '';
  return block.node = svg('g', {class: block.executions ? 'node' : 'node cold', style: heat(block.executed, most), onclick: () => go(kernel, {block})},
    svg('title', {}, `${many(block.size, 'instruction')}, run ${many(block.executions, 'time')}`),
    svg('rect', {x: -node.width / 2, y, width: node.width, height: node.height, rx: 5}),
    svg('text', {y: y + 13, 'font-weight': 700}, block.address.toString(16) + (line ? ` · line ${line.number}` : '')),
    svg('text', {y: y + 26}, `${brief(block.executions)} × ${block.size} ins${lanes}`));
}

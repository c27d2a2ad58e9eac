
// The source and the disassembly. Each line and instruction keeps its row, for main.js to highlight.

const sourceTokens = /(\/\/.*|\/\*.*?\*\/)|("(?:\\.|[^"])*")|\b(if|else|for|while|do|switch|case|break|continue|return|goto|template|__\w+__|__syncthreads)\b/;
const memoryMnemonic = /^(global|flat|buffer|tbuffer|scratch|image|ds|s_load|s_buffer|s_store)_/;
const rowsPerChunk = 200;

function colouredSource(text) {
  const kinds = [null, 'comment', null, 'keyword']; // between tokens, and then as sourceTokens captures them
  return text.split(sourceTokens).map((piece, i) => piece && kinds[i % 4] ? span(kinds[i % 4], piece) : piece);
}

function colouredInstruction({text, address}) {
  const [mnemonic, operand] = text.split(' ', 2);
  if (/^s_c?branch/.test(mnemonic) && /^\d+$/.test(operand)) // signed dwords from the next instruction
    return [text, span('comment', ' → ' + (address + 4 + 4 * (operand << 16 >> 16)).toString(16))];
  const kind = memoryMnemonic.test(mnemonic) ? 'memory' : mnemonic.startsWith('v_') ? 'vector' : null;
  return kind ? [span(kind, mnemonic), text.slice(mnemonic.length)] : text;
}

const tags = marks => marks.slice(0, 3).map(mark => span('tag ' + mark.level, mark.text));
const heading = (kind, ...children) => html('div', {class: 'row heading ' + kind}, ...children);

function pane(kind, title, about, ...content) {
  return html('div', {class: 'card pane ' + kind}, html('h4', {}, title, html('small', {}, about)), html('div', {}, ...content));
}

function sourcePane(kernel) {
  const lines = kernel.files.flatMap(file => file.lines);
  const most = largest(lines, line => line.executed), withLanes = lines.some(line => line.slots);
  const rows = [...kernel.files].sort((a, b) => b.executed - a.executed).map(file => html('div', {},
    html('div', {class: 'row heading title', title: file.path}, baseName(file.path), html('small', {},
      file.found ? file.path : 'not found; try report --source DIR')),
    file.lines.map((line, i) => [
      file.found && i > 0 && line.number > file.lines[i - 1].number + 1 && heading('', '⋯'),
      sourceRow(kernel, line, most, withLanes)])));
  const about = !kernel.counted ? '' : withLanes ? 'share of instructions, active lanes' : 'share of instructions';
  return pane(kernel.files.some(file => file.found) ? 'source' : 'source bare', 'Source', about, html('div', {class: 'rows'}, rows));
}

function sourceRow(kernel, line, most, withLanes) {
  const live = line.instructions.length > 0, on = line.active / line.slots;
  return line.row = html('div', {class: live ? 'row live' : 'row', onclick: live ? () => go(kernel, {line}) : null},
    kernel.counted && html('span', {class: 'heat', style: heat(line.executed, most), title: live ? many(line.executed, 'instruction') : null},
      line.executed ? percent(line.executed / kernel.executed) : live ? '0' : ''),
    withLanes && html('span', line.slots ? {class: 'lanes measured', style: `--on:${100 * on}%`, title: percent(on) + ' of lanes active'} : {class: 'lanes'}),
    span('number', String(line.number)), span('body', colouredSource(line.text)), tags(line.marks));
}

function blockHeading(kernel, block) {
  if (!kernel.counted) return heading('', hex(block.address));
  if (!block.executions) return heading('', 'never ran');
  return heading('', html('b', {}, percent(block.executed / kernel.executed)), ` · ran ${many(block.executions, 'time')}`,
    block.showsLanes && ` · ${(block.active / block.executions).toFixed(1)} of ${block.lanes} lanes`,
    block.splits > 0 && ` · split ${many(block.splits, 'time')}`);
}

// assemblyPane makes rows only as they come near the view, since a kernel may have 100,000.
function assemblyPane(kernel, blocks) {
  const most = largest(blocks, block => block.executions), content = [];
  const watcher = new IntersectionObserver(entries => entries.forEach(entry => entry.isIntersecting && entry.target.build()));
  for (const instruction of kernel.instructions) instruction.row = instruction.chunk = null;
  for (const block of blocks) {
    if (block.title) content.push(html('div', {class: 'row heading title', title: block.title}, block.title));
    for (let first = 0; first < block.instructions.length; first += rowsPerChunk) {
      const instructions = block.instructions.slice(first, first + rowsPerChunk);
      const chunk = html('div', {class: kernel.counted && !block.executions ? 'block cold' : 'block',
        style: `height:calc(${instructions.length + (first === 0)} * var(--row))`});
      chunk.build = () => {
        if (chunk.firstChild) return;
        fill(chunk, {}, [first === 0 && blockHeading(kernel, block), instructions.map(each => instructionRow(kernel, each, most))]);
      };
      for (const instruction of instructions) instruction.chunk = chunk;
      if (content.length < 20) chunk.build();
      else watcher.observe(chunk);
      content.push(chunk);
    }
  }
  return pane('assembly', 'Disassembly', kernel.files.length ? '' : 'for source lines, build with -g or -gline-tables-only', content);
}

function instructionRow(kernel, instruction, most) {
  const {line, block} = instruction;
  return instruction.row = html('div', {class: 'row live', onclick: () => go(kernel, {instruction})},
    html('span', {class: 'heat', style: heat(block.executions, most)}),
    span('number', instruction.address.toString(16)),
    html('span', {class: 'body', title: instruction.text}, colouredInstruction(instruction)), tags(instruction.marks),
    line && span('origin', (kernel.files.length > 1 ? baseName(line.file.path) : '') + ':' + line.number));
}

// rowOf returns an instruction's row, or null if its block is hidden.
function rowOf(instruction) {
  instruction.chunk?.build();
  return instruction.row;
}

function mixSection(kernel) {
  if (!kernel.opcodes.length) return null;
  const units = new Map();
  for (const {unit, executions} of kernel.opcodes) units.set(unit, (units.get(unit) ?? 0) + executions);
  const total = [...units.values()].reduce((a, b) => a + b);
  return [html('h3', {}, 'Instruction mix'),
    html('div', {class: 'mix'}, [...units].sort((a, b) => b[1] - a[1]).map(([unit, n], i) => {
      const text = `${unit} ${percent(n / total)}`;
      return html('span', {style: `width:${100 * n / total}%;background:${colour(i)}`, title: text}, text);
    })),
    table(['opcode', 'unit', 'executions', 'share'],
      kernel.opcodes.map(op => [html('code', {}, op.mnemonic), op.unit, grouped(op.executions), percent(op.executions / total)]), 2)];
}

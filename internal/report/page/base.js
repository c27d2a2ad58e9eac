'use strict';

// Names come from users' binaries, so they enter the page only as text nodes and attribute values.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
const span = (kind, ...children) => html('span', {class: kind}, ...children);

const groupedFormat = new Intl.NumberFormat('en');
const briefFormat = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const grouped = n => groupedFormat.format(n);
const brief = n => n < 10000 ? String(n) : briefFormat.format(n);
const many = (n, noun) => `${grouped(n)} ${noun}${n === 1 ? '' : 's'}`;
const hex = n => '0x' + n.toString(16);
const percent = share => share > 0 && share < 0.0005 ? '<0.1%' : (100 * share).toFixed(1) + '%';
const baseName = path => path.slice(path.lastIndexOf('/') + 1);
const largest = (items, of) => items.reduce((most, item) => Math.max(most, of(item)), 0);
const hottest = (items, of) => items.reduce((best, item) => of(item) > of(best) ? item : best, items[0]);
const heat = (amount, most) => `--alpha:${amount ? (0.06 + 0.64 * amount / most).toFixed(2) : 0}`;
const colour = n => `hsl(${(210 + n * 67) % 360} 58% 48%)`;

function table(headings, rows, textColumns) {
  const kind = column => column < textColumns ? 'text' : null;
  return html('div', {class: 'card scroll'}, html('table', {},
    html('thead', {}, html('tr', {}, headings.map((text, column) => html('th', {class: kind(column)}, text)))),
    html('tbody', {}, rows.map(row => html('tr', {}, row.map((text, column) => html('td', {class: kind(column)}, text)))))));
}

// reveal brings an element into view within its own scrolling box, and leaves the page where it is.
function reveal(element) {
  const box = element?.closest('.pane > div, .scroll');
  if (!box) return;
  const inner = element.getBoundingClientRect(), outer = box.getBoundingClientRect();
  if (inner.top < outer.top + 24 || inner.bottom > outer.bottom - 20) box.scrollTop += inner.top - outer.top - outer.height / 3;
}

// load returns a kernel with its lines, blocks and instructions pointing at each other.
async function load(number) {
  const stored = document.getElementById('data' + number);
  let text = stored.textContent;
  if (stored.type !== 'application/json') {
    const bytes = Uint8Array.from(atob(text), c => c.charCodeAt(0));
    text = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate-raw'))).text();
  }
  const kernel = JSON.parse(text);
  for (const list of ['findings', 'files', 'blocks', 'marks', 'accesses', 'traffic', 'opcodes']) kernel[list] ??= [];
  return connect(Object.assign(kernel, {number, instructions: [], executed: 0}));
}

function connect(kernel) {
  for (const [index, file] of kernel.files.entries()) {
    file.lines = file.lines.map((text, i) =>
      ({file, number: file.numbers[i], text, instructions: [], marks: [], executed: 0, slots: 0, active: 0}));
    Object.assign(file, {index, executed: 0, byNumber: new Map(file.lines.map(line => [line.number, line]))});
  }
  for (const block of kernel.blocks) {
    const each = block.size / block.texts.length; // more than 1 where the code was not kept
    block.executed = block.executions * block.size;
    kernel.executed += block.executed;
    block.showsLanes = block.active != null && block.executions > 0 && !block.texts.every(text => text.startsWith('s_'));
    let address = block.address;
    block.instructions = block.texts.map((text, i) => {
      const line = kernel.files[block.files[i]]?.byNumber.get(block.lines[i]);
      const instruction = {index: kernel.instructions.length, address: address += block.offsets[i], text, block, line, marks: []};
      kernel.instructions.push(instruction);
      if (line) {
        line.instructions.push(instruction);
        line.executed += each * block.executions;
        line.file.executed += each * block.executions;
        line.slots += block.showsLanes ? each * block.executions * block.lanes : 0;
        line.active += block.showsLanes ? each * block.active : 0;
      }
      return instruction;
    });
  }
  const topic = mark => mark.text.replace(/^[\d.]+/, ''); // the worst of each comes first
  for (const mark of kernel.marks) {
    for (const marked of [kernel.instructions[mark.instruction], kernel.files[mark.file]?.byNumber.get(mark.line)])
      if (marked && !marked.marks.some(other => topic(other) === topic(mark))) marked.marks.push(mark);
  }
  return kernel;
}

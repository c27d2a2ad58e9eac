
// What is shown follows the address: #k2 is a kernel, #k2-f0-l41 a line in it, #k2-i7 an instruction, #k2-b3 a block.

const kernelRows = [...document.querySelectorAll('#kernels tbody tr')];
let shown = null, wanted = null, hideCold = true, highlighted = [];

function show(kernel) {
  shown = kernel;
  kernelRows.forEach((row, number) => row.classList.toggle('chosen', number === kernel.number));
  reveal(kernelRows[kernel.number]);
  const findings = kernel.findings.slice(0, 20).map(f => html('a', {class: 'finding', href: f.link},
    span('tag ' + f.level, f.topic), span('', html('b', {}, f.text), f.advice && span('advice', f.advice))));
  kernel.panes = html('div', {class: kernel.accesses.length ? 'panes short' : 'panes'});
  const section = document.getElementById('kernel');
  section.replaceChildren();
  fill(section, {}, [
    html('h2', {}, kernel.name),
    html('div', {class: 'facts'}, kernel.facts.map(([label, value]) => span('', html('b', {}, value), ' ' + label))),
    findings.length > 0 && html('div', {class: 'card scroll'}, findings),
    kernel.blocks.length + kernel.files.length > 0 ? [codeTools(kernel), kernel.panes] :
      html('p', {class: 'hint'}, 'No tool measured this kernel, so its code was not kept.'),
    memorySection(kernel), mixSection(kernel)]);
  drawPanes(kernel);
}

function drawPanes(kernel) {
  let title = null;
  const blocks = kernel.blocks.filter(block => {
    const visible = block.executions > 0 || !hideCold || !kernel.executed;
    title = block.function ?? title;
    if (visible) [block.title, title] = [title, null];
    return visible;
  });
  kernel.panes.replaceChildren();
  fill(kernel.panes, {}, [kernel.files.length > 0 && sourcePane(kernel), assemblyPane(kernel, blocks), kernel.counted && flowPane(kernel, blocks)]);
}

function codeTools(kernel) {
  const status = span('', ''), cold = kernel.blocks.filter(block => !block.executions).length;
  let found = [], next = 0;
  const step = () => {
    if (!found.length) return;
    status.textContent = `${next % found.length + 1} of ${grouped(found.length)}`;
    const item = found[next++ % found.length];
    select(kernel, item.block ? {instruction: item} : {line: item});
  };
  const find = event => {
    const text = event.target.value.trim().toLowerCase();
    for (const row of kernel.panes.querySelectorAll('.found')) row.classList.remove('found');
    const matches = item => item.text.toLowerCase().includes(text) || item.block && hex(item.address) === (text.startsWith('0x') ? text : '0x' + text);
    found = text ? [...kernel.files.flatMap(file => file.lines), ...kernel.instructions.filter(each => each.chunk)].filter(matches) : [];
    for (const item of found.slice(0, 2000)) (item.block ? rowOf(item) : item.row).classList.add('found');
    [next, status.textContent] = [0, text ? 'no match' : ''];
    step();
  };
  const toggle = event => {
    hideCold = event.target.checked;
    drawPanes(kernel);
    select(kernel, kernel.selection);
  };
  return html('div', {class: 'tools'},
    html('input', {type: 'search', id: 'find', placeholder: 'Find in this code (Enter: next)', 'aria-label': 'Find in this code',
      oninput: find, onkeydown: event => event.key === 'Enter' && step()}), status,
    kernel.executed > 0 && cold > 0 && html('label', {}, html('input', {type: 'checkbox', checked: hideCold ? '' : null, onchange: toggle}),
      ` hide ${many(cold, 'block')} that never ran`));
}

// select highlights a line, an instruction or a block, and what belongs to it in the other panes.
function select(kernel, selection) {
  let {line, instruction, block} = kernel.selection = selection;
  for (const element of highlighted) element.classList.remove('chosen', 'related');
  highlighted = [];
  const light = (element, kind) => element && highlighted.push(element) && element.classList.add(kind);
  const chosen = block?.instructions ?? (instruction ? [instruction] : line?.instructions ?? []);
  const lead = hottest(chosen, each => (1 + each.block.executions) * (1 + each.marks.length));
  line ??= instruction ? instruction.line : chosen.find(each => each.line)?.line;
  if (instruction) for (const other of line?.instructions ?? []) light(rowOf(other), 'related');
  for (const each of chosen) {
    light(rowOf(each), block ? 'related' : 'chosen');
    light(each.line?.row, 'related');
    light(each.block.node, 'related');
  }
  for (const path of lead?.block.paths ?? []) light(path, 'related');
  light(line?.row, 'chosen');
  kernel.leadWith?.(chosen);
  for (const element of [line?.row, lead?.row, lead?.block.node]) reveal(element);
}

// go selects something, and makes the address say so.
function go(kernel, selection) {
  const {line, instruction, block} = selection;
  const place = line ? `f${line.file.index}-l${line.number}` : instruction ? `i${instruction.index}` : `b${kernel.blocks.indexOf(block)}`;
  history.replaceState(null, '', `#k${kernel.number}-${place}`);
  select(kernel, selection);
}

async function follow(fragment, scroll) {
  const [, number, file, line, instruction, block] = /^#k(\d+)(?:-f(\d+)-l(\d+)|-i(\d+)|-b(\d+))?$/.exec(fragment) ?? [];
  if (!kernelRows[number]) return;
  wanted = fragment;
  if (shown?.number !== +number) {
    const loaded = await load(+number);
    if (wanted !== fragment) return;
    show(loaded);
  }
  const selection = {line: shown.files[file]?.byNumber.get(+line), instruction: shown.instructions[instruction], block: shown.blocks[block]};
  const precise = selection.line ?? selection.instruction ?? selection.block;
  if (precise) select(shown, selection);
  else await followFirstFinding();
  if (scroll && precise) shown.panes.scrollIntoView({block: 'nearest'});
  else if (scroll) document.getElementById('kernels').scrollIntoView();
  document.body.dataset.kernel = number;
}

async function followFirstFinding() {
  const first = shown.findings.find(finding => finding.link.includes('-'));
  if (first) await follow(first.link, false);
  else select(shown, {});
}

function search(event) {
  const words = event.target.value.toLowerCase().split(/\s+/).filter(Boolean);
  for (const item of document.querySelectorAll('.searched')) {
    item.words ??= `${item.textContent} ${item.dataset.words ?? ''}`.toLowerCase();
    item.hidden = !words.every(word => item.words.includes(word));
  }
  const matches = document.getElementById('matches');
  if (matches) matches.textContent = words.length ? ` · ${grouped(kernelRows.filter(row => !row.hidden).length)} found` : '';
}

function sortBy(heading) {
  const text = row => row.cells[heading.cellIndex].textContent.trim();
  const figure = row => +(row.cells[heading.cellIndex].dataset.value ?? (parseFloat(text(row).replaceAll(',', '')) || 0));
  const order = heading.classList.contains('text') ? (a, b) => text(a).localeCompare(text(b)) : (a, b) => figure(b) - figure(a);
  heading.closest('table').tBodies[0].append(...[...kernelRows].sort(order));
}

document.addEventListener('click', event => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  const heading = event.target.closest('#kernels th');
  if (heading) return sortBy(heading);
  const link = event.target.closest('a[href^="#k"]') ?? event.target.closest('#kernels tbody tr')?.querySelector('a');
  if (!link) return;
  event.preventDefault();
  history.pushState(null, '', link.hash);
  follow(link.hash, true);
});
document.addEventListener('keydown', event => {
  if (event.key === '/' && event.target.type !== 'search') {
    event.preventDefault();
    document.getElementById('search').focus();
  } else if (event.key === 'Enter' && event.target.id === 'search') {
    kernelRows.find(row => !row.hidden)?.click();
  }
});
document.getElementById('search').addEventListener('input', search);
window.addEventListener('hashchange', () => follow(location.hash, true));
{
  const linked = kernelRows[/^#k(\d+)/.exec(location.hash)?.[1]];
  const firstFinding = document.querySelector('#findings a[href^="#k"]')?.hash;
  const showAllRows = () => {
    document.documentElement.className = '';
    reveal(kernelRows[shown?.number]);
  };
  follow(linked ? location.hash : firstFinding ?? '#k0', Boolean(linked)).finally(() => setTimeout(showAllRows, 100));
}


// One wave's access as a picture: its lanes above, and below them the cache lines or banks that they reach.

const drawing = {width: 640, left: 44, laneHeight: 11, boxTop: 54};
const cardsAtOnce = 6;

// pieces cuts the lanes' bytes at every multiple of unit.
function pieces(spans, unit) {
  const cut = [];
  let span = [0, 0, 0];
  for (const difference of spans) {
    let [lane, offset, length] = span = span.map((last, i) => last + difference[i]);
    while (length > 0) {
      const start = offset % unit, size = Math.min(length, unit - start);
      cut.push({lane, index: Math.floor(offset / unit), start, size});
      offset += size;
      length -= size;
    }
  }
  return cut;
}

// canvas draws the lanes, and a thread from each to the places in targets, which gives x and a colour.
function canvas(picture, label, height, targets) {
  const pitch = (drawing.width - drawing.left) / picture.lanes, gap = 1.5;
  const lanes = Array.from({length: picture.lanes}, (_, lane) => {
    const x = drawing.left + lane * pitch, reached = targets.filter(target => target.lane === lane);
    return [
      svg('rect', {x, y: 1, width: pitch - gap, height: drawing.laneHeight, class: reached.length ? 'lane' : 'off', fill: reached[0]?.colour},
        svg('title', {}, `lane ${lane}${reached.length ? '' : ', off'}`)),
      reached.map(target => svg('line', {x1: x + pitch / 2, y1: 1 + drawing.laneHeight, x2: target.x, y2: drawing.boxTop, stroke: target.colour, opacity: 0.45}))];
  });
  return svg('svg', {viewBox: `0 0 ${drawing.width} ${height}`, role: 'img', 'aria-label': 'Lanes against ' + label},
    svg('text', {y: 10, class: 'dim'}, 'lanes'), svg('text', {y: drawing.boxTop + 13, class: 'dim'}, label), lanes);
}

function drawLines(picture) {
  const cut = pieces(picture.spans, picture.lineBytes), boxHeight = 20, room = drawing.width - drawing.left;
  const lines = [...new Set(cut.map(piece => piece.index))].sort((a, b) => a - b), column = new Map(lines.map((line, i) => [line, i]));
  const pitch = Math.min(room / lines.length, room / 4), width = pitch - Math.min(3, pitch / 5);
  const x = piece => drawing.left + column.get(piece.index) * pitch + width * piece.start / picture.lineBytes;
  const widthOf = piece => Math.max(width * piece.size / picture.lineBytes, 0.8), colourOf = piece => colour(column.get(piece.index));
  const used = new Set(cut.flatMap(piece => Array.from({length: piece.size}, (_, i) => piece.index * picture.lineBytes + piece.start + i))).size;
  return fill(canvas(picture, 'lines', drawing.boxTop + boxHeight + 17, cut.map(piece => ({lane: piece.lane, x: x(piece) + widthOf(piece) / 2, colour: colourOf(piece)}))), {}, [
    lines.map((line, i) => svg('rect', {class: 'box', x: drawing.left + i * pitch, y: drawing.boxTop, width, height: boxHeight},
      svg('title', {}, `${many(line * picture.lineBytes, 'byte')} after the first line`))),
    cut.map(piece => svg('rect', {x: x(piece), y: drawing.boxTop, width: widthOf(piece), height: boxHeight, fill: colourOf(piece)})),
    caption(drawing.boxTop + boxHeight + 13,
      `wave ${picture.wave} uses ${grouped(used)} of the ${grouped(lines.length * picture.lineBytes)} bytes in ${many(lines.length, 'cache line')}`)]);
}

function drawBanks(picture) {
  const cut = pieces(picture.spans, 4), pitch = (drawing.width - drawing.left) / picture.banks, bankOf = piece => piece.index % picture.banks;
  const banks = Array.from({length: picture.banks}, () => new Map());
  for (const piece of cut) banks[bankOf(piece)].set(piece.index, [...banks[bankOf(piece)].get(piece.index) ?? [], piece.lane]);
  const deepest = largest(banks, words => words.size), cell = Math.min(10, 96 / deepest), depth = Math.max(20, deepest * cell);
  const targets = cut.filter((piece, i) => piece.lane !== cut[i - 1]?.lane)
    .map(piece => ({lane: piece.lane, x: drawing.left + (bankOf(piece) + 0.5) * pitch - 1, colour: colour(bankOf(piece))}));
  return fill(canvas(picture, 'banks', drawing.boxTop + depth + 17, targets), {}, [
    banks.map((words, bank) => [
      svg('rect', {class: 'box', x: drawing.left + bank * pitch, y: drawing.boxTop, width: pitch - 2, height: depth}),
      ...[...words.values()].map((lanes, row) =>
        svg('rect', {x: drawing.left + bank * pitch, y: drawing.boxTop + row * cell, width: pitch - 2, height: cell * 0.8, fill: colour(bank)},
          svg('title', {}, `bank ${bank}: lane ${lanes.join(', ')}`)))]),
    caption(drawing.boxTop + depth + 13,
      `wave ${picture.wave} uses ${banks.filter(words => words.size).length} of ${picture.banks} banks; the busiest serves ${many(deepest, 'word')}`)]);
}

const caption = (y, text) => svg('text', {x: drawing.left, y, class: 'dim'}, text);

function accessCard(kernel, access) {
  const instruction = kernel.instructions[access.instruction];
  return html('div', {class: 'card access'},
    html('div', {class: 'top'}, html('a', {class: 'link', href: access.link}, html('b', {}, access.title)),
      html('code', {}, instruction?.text.startsWith(access.mnemonic) ? instruction.text : access.mnemonic),
      access.verdict && span('tag ' + access.level, access.verdict)),
    html('p', {}, access.text),
    access.picture && (access.picture.banks ? drawBanks : drawLines)(access.picture));
}

// memorySection shows the most wasteful accesses first, or those of whatever is selected in the code.
function memorySection(kernel) {
  if (!kernel.accesses.length) return null;
  const cards = html('div', {class: 'columns'}), more = html('button', {class: 'more', onclick: () => add(10 * cardsAtOnce)});
  let order, chosen;
  const add = count => {
    for (const access of order.slice(cards.children.length, cards.children.length + count))
      cards.appendChild(accessCard(kernel, access)).classList.toggle('chosen', chosen.has(access.instruction));
    more.hidden = cards.children.length === order.length;
    more.textContent = `Show more of the other ${grouped(order.length - cards.children.length)}`;
  };
  kernel.leadWith = instructions => {
    chosen = new Set(instructions.map(each => each.index));
    order = [...kernel.accesses].sort((a, b) => chosen.has(b.instruction) - chosen.has(a.instruction));
    cards.replaceChildren();
    add(cardsAtOnce);
  };
  kernel.leadWith([]);
  return [html('h3', {}, 'Memory accesses', html('small', {}, 'the selected code first, then by waste; each picture is the worst execution')), cards, more,
    kernel.traffic.length > 0 && [html('h3', {}, 'Buffers', html('small', {}, 'bytes')), table(['buffer', 'loaded', 'stored', 'atomic', 'allocated'], kernel.traffic, 1)]];
}

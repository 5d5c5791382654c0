// Allocations (rows) against submissions (columns). Work is bounded by the pixels in view: a set
// is walked once for each column of pixels, however many submissions share that column.

const AXIS = 24;
const MOST_HEIGHT = 440;
const ROW_HEIGHT = 22;
const MOST_COLUMN_WIDTH = 56;
const LEAST_SPAN = 8;

// The part of a sequence that is in view.
class Span {
  constructor(total) {
    Object.assign(this, { total, first: 0, count: total });
  }

  set(first, count) {
    this.count = clamp(Math.round(count), Math.min(LEAST_SPAN, this.total), this.total);
    this.first = clamp(Math.round(first), 0, this.total - this.count);
  }

  holds(index) {
    return index >= this.first && index < this.first + this.count;
  }

  zoom(factor, centre) {
    const count = Math.min(this.count / factor, this.total);
    this.set((this.holds(centre) ? centre + 0.5 : this.first + this.count / 2) - count / 2, count);
  }

  reveal(index) {
    if (index >= 0 && !this.holds(index)) this.set(index - this.count / 2, this.count);
  }
}

class Matrix {
  // `select` takes an allocation and a submission's index.
  constructor(canvas, process, selection, select) {
    Object.assign(this, { canvas, process, selection, select });
    this.columns = new Span(process.submissions.length);
    canvas.onpointerdown = (event) => this.press(event);
    canvas.onpointermove = (event) => this.drag && this.move(event);
    canvas.onpointerup = (event) => this.drag && this.release(event);
    canvas.onpointercancel = () => (this.drag = null, this.draw());
    canvas.onkeydown = (event) => this.key(event);
  }

  show(allocations) {
    this.shown = allocations;
    this.rowOf = new Int32Array(this.process.allocations.length).fill(-1);
    allocations.forEach(({ index }, row) => (this.rowOf[index] = row));
    this.rows = new Span(allocations.length);
    this.canvas.style.height = `${AXIS + 2 + clamp(allocations.length * ROW_HEIGHT, 2 * ROW_HEIGHT, MOST_HEIGHT)}px`;
  }

  get selectedRow() {
    return this.selection.allocation ? this.rowOf[this.selection.allocation.index] : -1;
  }

  reveal() {
    this.rows.reveal(this.selectedRow);
    this.columns.reveal(this.selection.column);
  }

  zoom(factor) {
    this.rows.zoom(factor, this.selectedRow);
    this.columns.zoom(factor, this.selection.column);
    this.draw();
  }

  get frame() {
    const { clientWidth, clientHeight } = this.canvas;
    const left = Math.min(300, Math.round(0.42 * clientWidth));
    const width = Math.min(clientWidth - left - 2, this.columns.count * MOST_COLUMN_WIDTH);
    const height = Math.min(clientHeight - AXIS - 2, this.rows.count * 2 * ROW_HEIGHT);
    return { left, width, height, cellWidth: width / this.columns.count, cellHeight: height / this.rows.count };
  }

  // The rank of each of `across` by `down` buckets.
  ranks(across, down) {
    const { rows, columns, rowOf, shown } = this;
    const { submissions, allocations, groups } = this.process;
    const ranks = new Uint8Array(across * down);
    const bucketOf = (column) => Math.floor(((column - columns.first) * across) / columns.count);
    const lineOf = new Int32Array(rowOf.length).fill(-1);
    for (let row = rows.first; row < rows.first + rows.count; row++) {
      const { index, time, freed } = shown[row];
      const line = (lineOf[index] = Math.floor(((row - rows.first) * down) / rows.count) * across);
      const from = Math.max(columns.first, firstWhere(submissions, (s) => s.time >= time));
      const to = Math.min(columns.first + columns.count, firstWhere(submissions, (s) => s.time > freed));
      if (from < to) ranks.fill(IDLE, line + bucketOf(from), line + bucketOf(to - 1) + 1);
    }
    const mark = (index, bucket, rank) => {
      const line = lineOf[index];
      if (line >= 0 && ranks[line + bucket] < rank) ranks[line + bucket] = rank;
    };
    for (let column = columns.first, bucket = 0; bucket < across; bucket++) {
      const used = new Map();
      for (; column < columns.first + columns.count && bucketOf(column) === bucket; column++) {
        const { direct, uses, time } = submissions[column];
        for (const { index, rank } of direct) mark(index, bucket, rank);
        for (const [group, since] of uses) used.set(group, [Math.min(since, used.get(group)?.[0] ?? since), time]);
      }
      for (const [group, [since, until]] of used) {
        const { members, rank } = groups[group];
        for (const index of members) {
          const { time, freed } = allocations[index];
          if (freed >= since && time <= until) mark(index, bucket, rank);
        }
      }
    }
    return ranks;
  }

  // The cells as an image with a pixel for each bucket. It is kept until the view changes.
  image() {
    const { rows, columns, frame: { width, height } } = this;
    const names = ["card", "idle", "driver", "all", "set", "argument"];
    const key = [rows.first, rows.count, columns.first, columns.count, width, height, colour("card")].join();
    if (this.cached?.key === key && this.cached.rows === rows) return this.cached.image;
    const [across, down] = [Math.min(columns.count, width), Math.min(rows.count, height)];
    const palette = new Uint32Array(new Uint8Array(names.flatMap(
      (name) => [...colour(name).match(/\w\w/g).map((digits) => parseInt(digits, 16)), 255])).buffer);
    const pixels = Uint32Array.from(this.ranks(across, down), (rank) => palette[rank]);
    const image = html("canvas", { width: across, height: down });
    image.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), across), 0, 0);
    this.cached = { key, rows, image };
    return image;
  }

  draw() {
    const { rows, columns, canvas } = this;
    const pen = penFor(canvas);
    const part = (span, noun) =>
      (span.count < span.total ? `${grouped(span.count)} of ` : "") + counted(span.total, noun);
    byName("range").textContent = `${part(rows, "allocation")} × ${part(columns, "submission")}`;
    if (rows.count === 0 || columns.count === 0) {
      pen.fillStyle = colour("quiet");
      pen.fillText(columns.count ? "No allocation matches." : "Nothing was submitted.", 0, AXIS);
      return;
    }
    const { left, width, height, cellWidth, cellHeight } = this.frame;
    const x = (column) => left + (column - columns.first) * cellWidth;
    const y = (row) => AXIS + (row - rows.first) * cellHeight;
    pen.imageSmoothingEnabled = false;
    pen.drawImage(this.image(), left, AXIS, width, height);
    pen.fillStyle = colour("card");
    for (let i = 1; cellWidth >= 6 && i < columns.count; i++) pen.fillRect(Math.round(left + i * cellWidth), AXIS, 1, height);
    for (let i = 1; cellHeight >= 6 && i < rows.count; i++) pen.fillRect(left, Math.round(AXIS + i * cellHeight), width, 1);
    pen.strokeStyle = colour("border");
    pen.strokeRect(left - 0.5, AXIS - 0.5, width + 1, height + 1);
    this.drawLabels(pen, x, y);

    const box = (row, column, least) => {
      const [w, h] = [Math.max(cellWidth, least), Math.max(cellHeight, least)];
      return [Math.min(x(column + 0.5) - w / 2, left + width - w), Math.min(y(row + 0.5) - h / 2, AXIS + height - h), w, h];
    };
    pen.fillStyle = colour("finding");
    for (const { allocations, submissions, time } of this.process.findings) {
      const before = Math.max(0, firstWhere(this.process.submissions, (s) => s.time > time) - 1);
      for (const column of (submissions.length ? submissions : [before]).filter((c) => columns.holds(c))) {
        if (submissions.length) pen.fillRect(Math.min(x(column), left + width - 3), AXIS - 4, Math.max(cellWidth, 3), 3);
        const marked = allocations.map((index) => this.rowOf[index]).filter((row) => rows.holds(row));
        for (const row of marked) pen.fillRect(...box(row, column, 7));
      }
    }
    pen.strokeStyle = pen.fillStyle = colour("text");
    const [row, column] = [this.selectedRow, this.selection.column];
    if (rows.holds(row)) pen.fillRect(left - 5, y(row), 3, Math.max(cellHeight, 3));
    pen.lineWidth = 2;
    if (rows.holds(row) && columns.holds(column)) pen.strokeRect(...box(row, column, 9));
    else if (columns.holds(column)) pen.strokeRect(x(column), AXIS, Math.max(cellWidth, 1), height);
    if (this.drag?.to && !this.drag.pans) {
      const { from, to } = this.drag;
      pen.strokeRect(from.x, from.y, to.x - from.x, to.y - from.y);
    }
  }

  drawLabels(pen, x, y) {
    const { rows, columns, frame: { left, cellWidth, cellHeight } } = this;
    const room = Math.floor((left - 10) / pen.measureText("0").width);
    pen.fillStyle = colour("quiet");
    const rowStep = cellHeight >= 13 ? 1 : Math.ceil(26 / cellHeight);
    for (let row = rows.first; row + (rowStep - 1) / 2 < rows.first + rows.count; row += rowStep) {
      const allocation = this.shown[row];
      const label = `${allocation.address} ${bytesText(allocation.size).padStart(9)} ${nameOf(allocation)}`;
      pen.fillText(shorten(label, room), 0, y(row + 0.5));
    }
    const idOf = (column) => grouped(this.process.submissions[column].id);
    const labelWidth = pen.measureText(idOf(columns.total - 1)).width;
    const step = roundStep((labelWidth + 24) / cellWidth);
    pen.textAlign = "center";
    for (let column = Math.ceil((columns.first + 1) / step) * step - 1; columns.holds(column); column += step) {
      const centre = x(column + 0.5);
      if (centre + labelWidth / 2 <= this.canvas.clientWidth) pen.fillText(idOf(column), centre, 10);
    }
    pen.textAlign = "right";
    pen.fillText("submission", left - 30, 10);
  }

  pointOf({ offsetX: x, offsetY: y }) {
    const { rows, columns, frame: { left, cellWidth, cellHeight } } = this;
    const within = (span, offset) => span.first + clamp(Math.floor(offset), 0, span.count - 1);
    return { x, y, row: within(rows, (y - AXIS) / cellHeight), column: within(columns, (x - left) / cellWidth) };
  }

  press(event) {
    if (event.button !== 0 || this.rows.count === 0 || this.columns.count === 0) return;
    this.canvas.setPointerCapture(event.pointerId);
    this.drag = { from: this.pointOf(event), pans: event.shiftKey, row: this.rows.first, column: this.columns.first };
  }

  move(event) {
    const { drag, rows, columns, frame } = this;
    const to = this.pointOf(event);
    const [dx, dy] = [to.x - drag.from.x, to.y - drag.from.y];
    if (!drag.to && Math.hypot(dx, dy) < 5) return;
    drag.to = to;
    if (drag.pans) {
      rows.set(drag.row - dy / frame.cellHeight, rows.count);
      columns.set(drag.column - dx / frame.cellWidth, columns.count);
    }
    this.draw();
  }

  release() {
    const { from, to, pans } = this.drag;
    this.drag = null;
    if (!to) return this.select(this.shown[from.row], from.x < this.frame.left ? this.selection.column : from.column);
    if (!pans) {
      this.rows.set(Math.min(from.row, to.row), Math.abs(from.row - to.row) + 1);
      this.columns.set(Math.min(from.column, to.column), Math.abs(from.column - to.column) + 1);
    }
    this.draw();
  }

  key(event) {
    const { rows, columns } = this;
    const steps = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
    const zooms = { "+": 4, "=": 4, "-": 1 / 4 };
    if (event.ctrlKey || event.metaKey || event.altKey || rows.count === 0) return;
    if (event.key in zooms) this.zoom(zooms[event.key]);
    if (!(event.key in steps)) return;
    event.preventDefault();
    const next = (span, index, step) => (index < 0 ? span.first : clamp(index + step, 0, span.total - 1));
    const [down, right] = steps[event.key];
    this.select(this.shown[next(rows, this.selectedRow, down)], next(columns, this.selection.column, right));
  }
}


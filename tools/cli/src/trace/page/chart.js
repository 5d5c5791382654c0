// Bytes resident for each submission, and bytes allocated, against time.

const PLOT = { left: 76, right: 30, top: 10, bottom: 22 };

class Chart {
  // `select` takes a submission's index.
  constructor(canvas, process, selection, select) {
    Object.assign(this, { canvas, process, selection });
    const { submissions, allocated, end } = process;
    // A compiler may run for seconds before there is anything to see.
    this.start = Math.min(submissions[0]?.time ?? end, allocated[0]?.[0] ?? end);
    this.length = Math.max(end - this.start, 1);
    const resident = submissions.reduce((most, { bytes }) => Math.max(most, bytes), 0);
    const live = allocated.reduce((most, [, bytes]) => Math.max(most, bytes), 0);
    const unit = 1024 ** Math.floor(Math.log2(Math.max(resident, live, 4) / 4) / 10);
    const units = roundStep(Math.max(resident, live) / 4 / unit);
    this.step = unit * (units < 1000 ? units : 1024);
    this.most = Math.max(1, Math.ceil(Math.max(resident, live) / this.step)) * this.step;
    canvas.ariaLabel = `At most ${bytesText(resident)} resident and ${bytesText(live)} allocated`;
    canvas.onclick = ({ offsetX }) => {
      const time = this.start + ((offsetX - PLOT.left) / this.width) * this.length;
      const next = firstWhere(submissions, (submission) => submission.time > time);
      const distance = (s) => (s ? Math.max(s.time - time, time - (s.end ?? end)) : Infinity);
      if (submissions.length) select(distance(submissions[next - 1]) <= distance(submissions[next]) ? next - 1 : next);
    };
  }

  get width() {
    return Math.max(1, this.canvas.clientWidth - PLOT.left - PLOT.right);
  }

  draw() {
    const { submissions, allocated, findings, end } = this.process;
    const { width, start, length } = this;
    const pen = penFor(this.canvas);
    const floor = this.canvas.clientHeight - PLOT.bottom;
    const pixel = (time) => clamp(Math.floor(((time - start) / length) * width), 0, width - 1);
    const y = (bytes) => Math.round(floor - (bytes / this.most) * (floor - PLOT.top));
    const rule = (name, ...rectangle) => ((pen.fillStyle = colour(name)), pen.fillRect(...rectangle));
    const label = (text, align, ...point) => {
      Object.assign(pen, { fillStyle: colour("quiet"), textAlign: align });
      pen.fillText(text, ...point);
    };
    for (let bytes = 0; bytes <= this.most; bytes += this.step) {
      rule("idle", PLOT.left, y(bytes), width, 1);
      label(bytesText(bytes), "right", PLOT.left - 8, y(bytes));
    }
    const step = roundStep((length * 110) / width);
    for (let tick = Math.ceil(start / step); tick * step <= start + length; tick++) {
      const [x, unit] = [PLOT.left + pixel(tick * step), step >= 1e8 ? "s" : "ms"];
      rule("border", x, floor, 1, 4);
      label(`${(tick * step) / (unit === "s" ? 1e9 : 1e6)} ${unit}`, "center", x, floor + 13);
    }

    const peaks = new Float64Array(width + 1);
    for (const { time, end: ended, bytes } of submissions) {
      const last = Math.max(pixel(ended ?? end), pixel(time) + 1);
      for (let x = pixel(time); x <= last; x++) peaks[x] = Math.max(peaks[x], bytes);
    }
    pen.fillStyle = colour("set");
    peaks.forEach((bytes, x) => bytes && pen.fillRect(PLOT.left + x, floor, 1, Math.min(y(bytes) - floor, -1)));

    pen.beginPath();
    let level = y(0);
    pen.moveTo(PLOT.left, level);
    for (const [time, bytes] of allocated) {
      if (y(bytes) === level) continue;
      pen.lineTo(PLOT.left + pixel(time), level);
      pen.lineTo(PLOT.left + pixel(time), (level = y(bytes)));
    }
    pen.lineTo(PLOT.left + width, level);
    Object.assign(pen, { strokeStyle: colour("line"), lineWidth: 2 });
    pen.stroke();

    const upright = (name, time, thickness) => rule(name, PLOT.left + pixel(time), PLOT.top, thickness, floor - PLOT.top);
    for (const { time } of findings) upright("finding", time, 2);
    const selected = submissions[this.selection.column];
    if (selected) upright("text", selected.time, 1);
  }
}


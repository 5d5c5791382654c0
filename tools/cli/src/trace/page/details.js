// What the selected allocation and submission are, and how they stand with each other.

const MOST_LAUNCHES = 8;

function relation(process, submission, allocation) {
  const reasons = reasonsFor(process, submission, allocation);
  if (reasons.length) return `Resident for: ${reasons.join(", ")}`;
  if (allocation.time > submission.time) return "Not allocated yet";
  return allocation.freed < submission.time ? "Already freed" : "Not declared to this submission";
}

function allocationDetails(allocation) {
  const event = (verb, time, stack) =>
    [html("p", {}, `${verb} at ${timeText(time)}`), stack && html("pre", {}, stack)];
  return html("div", {},
    html("h3", {}, `Allocation ${allocation.address}`),
    html("p", {}, `${counted(allocation.size, "byte")}, ${allocation.kind}`),
    html("p", {}, allocation.object),
    ...event("Allocated", allocation.time, allocation.stack),
    ...(allocation.freed < Infinity ? event("Freed", allocation.freed, allocation.freeStack) : []));
}

function submissionDetails(process, { id, time, end, failure, objects, bytes, launches }) {
  const lines = launches.slice(0, MOST_LAUNCHES).map(([number, text]) => `#${number} ${process.texts[text]}`);
  if (launches.length > MOST_LAUNCHES) lines.push(`and ${grouped(launches.length - MOST_LAUNCHES)} more`);
  return html("div", {},
    html("h3", {}, `Submission ${id}`),
    html("p", {}, `At ${timeText(time)}, ` + (end === null ? "with no end recorded" : `for ${timeText(end - time)}`)),
    failure && html("p", { class: "bad" }, failure),
    html("p", {}, `${bytesText(bytes)} resident in ${counted(objects, "buffer object")}`),
    html("p", {}, counted(launches.length, "launch", "launches")),
    html("pre", {}, lines.join("\n")));
}

function details(process, { allocation, column }) {
  const submission = process.submissions[column];
  const parts = [
    allocation && submission && html("div", {}, html("h3", {}, relation(process, submission, allocation))),
    allocation && allocationDetails(allocation),
    submission && submissionDetails(process, submission),
  ].filter(Boolean);
  return parts.length ? parts : [html("p", { class: "quiet" }, "Select a cell to see its allocation and submission.")];
}


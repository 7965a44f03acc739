// The chosen kernel.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function drawDetail(name, target, packed) {
  const title = html("div", { class: "title wide" }, html("h2", {}, name), html("span", {}, target));
  if (!packed) {
    const advice = `This kernel was not modelled for this page. To see it, run: subtile report ${name}`;
    return [title, html("p", { class: "wide" }, advice)];
  }
  const study = await unpack(packed), loop = study.loop;
  const tile = study.tile ? [drawTile(study.tile)] : []; // a user's own kernel has no plan to draw
  if (study.fault) {
    return [title, ...tile, card("Fault", "The emulator stopped it.", html("pre", {}, study.fault))];
  }
  if (loop?.utilisation != null) {
    const figure = (value, meaning) => html("span", {}, html("b", {}, value), ` ${meaning}`);
    title.append(
      figure(percent(loop.utilisation), "modelled MFMA utilisation in the loop"),
      figure(loop.othersPerMfma.toFixed(2), "other instructions per MFMA"),
      figure(loop.longestRun, "at most in a row"));
  }
  const beside = html("div", { class: "stack" }, drawPhases(study), loop && drawBanks(loop.banks));
  return [title, ...tile, beside, ...(loop ? [drawTimeline(loop)] : [])];
}

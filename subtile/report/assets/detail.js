// The chosen kernel, or two side by side.

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function drawDetail(chosen) {
  const kernels = await Promise.all(chosen.map(async (each) => ({ ...each, study: each.packed && await unpack(each.packed) })));
  const cards = kernels.map((each) => drawCards(each, kernels.length)), modelled = kernels.filter(({ study }) => study?.roofline);
  const roofline = modelled.length ? drawRoofline(modelled) : null;
  const row = (kind, ...parts) => html("div", { class: `row ${kind}` }, parts);
  if (kernels.length > 1) {
    const pair = (name) => row("halves", ...cards.map((own) => own[name] ?? html("div")));
    const filled = (names) => names.filter((name) => cards.some((own) => own[name])).map(pair);
    return [
      ...filled(["title", "fault", "phases", "listing"]), row("alone", roofline), ...filled(["timeline", "banks", "tile"])];
  }
  const [{ title, fault, phases, listing, timeline, banks, tile }] = cards;
  return [
    title, fault, row("halves", roofline, phases && html("div", { class: "stack" }, phases, banks)),
    row(tile ? "thirds" : "", tile, listing), timeline,
  ].filter(Boolean);
}

function drawCards({ name, target, study }, abreast) {
  const title = html("div", { class: "title" }, html("h2", {}, name), html("span", {}, target));
  if (!study) {
    return { title, fault: html("p", {}, `This kernel was not modelled for this page. To see it, run: subtile report ${name}`) };
  }
  const tile = study.tile && drawTile(study.tile), loop = study.loop; // a user's own kernel has no plan to draw
  if (study.fault) return { title, tile, fault: card("Fault", "The emulator stopped it.", html("pre", {}, study.fault)) };
  const figure = (value, meaning) => html("span", {}, html("b", {}, value), ` ${meaning}`), own = study.roofline?.own;
  if (own) title.append(figure(percent(own.share), `of its roof of ${own.bound} at ${own.size}`));
  if (loop?.utilisation != null) {
    title.append(
      figure(percent(loop.utilisation), "MFMA utilisation in the loop"),
      figure(loop.othersPerMfma.toFixed(2), `others per MFMA, ${loop.longestRun} in a row`));
  }
  return {
    title, tile, phases: drawPhases(study), listing: drawListing(study.listing),
    banks: loop && drawBanks(loop.banks), timeline: loop && drawTimeline(loop, abreast > 1 ? 570 : 1220),
  };
}

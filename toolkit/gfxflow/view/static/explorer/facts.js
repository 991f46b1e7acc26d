// What Python says of a function, indexed by address.

function indexFacts(facts) {
  const instructions = new Map(), lines = [];
  for (const block of facts.blocks) {
    block.address = block.rows[0][0];
    lines.push({ block });
    for (const [address, text, tone, note, hue, target] of block.rows) {
      const instruction = { address, text, tone, note, hue, target, block, number: instructions.size, line: lines.length };
      instructions.set(address, instruction);
      lines.push(instruction);
    }
  }
  for (const [address, comment, symbol, awaited] of facts.annotations) {
    Object.assign(instructions.get(address) ?? {}, { comment, symbol, awaited });
  }
  return { ...facts, instructions, lines, sites: new Map(facts.sites.map((site) => [site.address, site])) };
}

function indexFlows({ writes, reads, registers, values }) {
  // For each node, the nodes at the other end of its edges. A join stands for those beyond it.
  function neighbours(from, to) {
    const edges = new Map();
    from.forEach((node, edge) => edges.has(node) ? edges.get(node).push(edge) : edges.set(node, [edge]));
    return (address) => {
      const found = new Map(), passed = new Set([address]);
      for (const node of passed) {
        for (const edge of edges.get(node) ?? []) {
          if (typeof to[edge] === "string") passed.add(to[edge]);
          else found.set(to[edge], (found.get(to[edge]) ?? new Set()).add(registers[edge]));
        }
      }
      return [...found].sort(([a], [b]) => a - b).map(([other, names]) => [other, [...names].join(", ")]);
    };
  }
  const definitions = neighbours(reads, writes), uses = neighbours(writes, reads), known = new Map(values);
  return (address) => ({ definitions: definitions(address), uses: uses(address), values: known.get(address) ?? [] });
}

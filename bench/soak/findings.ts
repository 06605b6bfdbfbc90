const EXAMPLES_KEPT = 3;

/** Violations by kind, each with a count and its first few examples. */
export class Findings {
  readonly byKind: Record<string, { count: number; examples: string[] }> = {};

  add(kind: string, example: string): void {
    this.byKind[kind] ??= { count: 0, examples: [] };
    const finding = this.byKind[kind];
    if (finding.count++ < EXAMPLES_KEPT) finding.examples.push(example);
  }
}

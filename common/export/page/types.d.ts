// The types that several modules share. Those of replies follow io.perfd.varlink.

/** From and until, in microseconds since the epoch. */
type Span = [number, number];

interface TimeWindow { since_usec: number; until_usec: number; wall_clock?: boolean; resolution_ns?: number }
interface Gap { since_usec: number; until_usec: number; cause: string; partial?: boolean }
interface Quality { gaps: Gap[]; samples: number; warnings: string[]; unmatched?: {message: string} }
interface Mark { name: string; time_usec: number }

interface Session {
  name: string;
  state: string;
  reason?: string;
  target: string;
  off_cpu?: boolean;
  since_usec: number;
  until_usec: number;
}

interface PartWait {
  first_column: number;
  columns: number;
  total: number;
  call?: string;
  caller?: string;
  waker: string;
  waker_kind: string;
  waker_tid?: number;
}

interface Part {
  name: string;
  dso?: string;
  unit?: string;
  container?: string;
  pids?: number[];
  pid?: number;
  tid?: number;
  total: number;
  totals: number[];
  runnable?: number[];
  blocked?: number[];
  idle?: number[];
  waits?: PartWait[];
}

interface Breakdown {
  window: TimeWindow;
  event?: string;
  unit?: string;
  origin_usec: number;
  interval_ns: number;
  has_wall_time: boolean;
  whole: Part;
  parts: Part[];
  part_count: number;
  marks: Mark[];
  quality: Quality;
}

interface Finding {
  kind: string;
  since_usec: number;
  until_usec: number;
  service: string;
  dso?: string;
  sym?: string;
  summary: string;
  evidence: string[];
}

interface Explanation { findings: Finding[]; usual: Finding[]; quality: Quality }

interface Shares { samples: number; self: number; children?: number }
interface AnnotatedFunction extends Shares { sym: string; dso: string; build: string; start: number }
interface AnnotatedLine extends Shares { file: string; line: number; text?: string }

interface Instruction extends Shares {
  address: number;
  text?: string;
  file?: string;
  line?: number;
  inlined?: {sym: string; file: string; line: number}[];
  target?: number;
  target_sym?: string;
  is_target?: boolean;
}

interface Annotation {
  unit: string;
  function?: AnnotatedFunction;
  candidates?: AnnotatedFunction[];
  message?: string;
  files?: {file: string; path?: string; state?: string; message?: string}[];
  lines?: AnnotatedLine[];
  instructions?: Instruction[];
  quality: Quality;
}

/** One window of a recording, in the data of a flame graph. */
interface ProfileSide {
  title: string;
  samples: number;
  total: number;
  recorded_ns: number;
  /** In a comparison: what makes its amounts comparable, and what one sample is worth, so scaled. */
  scale?: number;
  worth?: number;
  window: TimeWindow;
  quality: Quality;
  problems: string[];
}

interface Comparison {
  basis: "rate" | "total";
  /** The evidence that a change needs. */
  noise_limit: number;
  min_change: number;
}

/** The first line of that data. Its columns are slices of time, or else the sides of a comparison. */
interface ProfileHead {
  event: string;
  unit: string;
  sides: ProfileSide[];
  slices?: {origin_usec: number; step_usec: number; count: number; marks: Mark[]};
  comparison?: Comparison;
  kinds: {label: string; hue: number; saturation: number}[];
  counts: {frames: number; nodes: number; cells: number};
  /** Of a sample, in the cells that give none. */
  period: number;
}

interface Frame { name: string; file: string; kind: number }

/** A file, or a saved page, is one session that has stopped. */
interface Catalog {
  sessions: Session[];
  /** What perfctl was started for. */
  session?: string;
  services?: string[];
  hasDaemon: boolean;
}

type CallParameters = Record<string, unknown>;

/** Where the page gets its data. */
interface DataSource {
  /** All that a saved page has. It is null for a server, and only that answers calls. */
  readonly profile: Profile | null;
  catalog(): Promise<Catalog>;
  /** Yields a Profile for the methods Stacks and Diff, and otherwise the reply. */
  call(method: string, parameters: CallParameters, signal: AbortSignal): Promise<any>;
}

/**
 * Some of the stacks: those that start with these frames, that end with them (the last first), or
 * that have the one frame anywhere.
 */
interface StackPattern { direction: "down" | "up" | "through"; frames: {name: string; file?: string}[] }

/** What a tooltip says. */
interface Description { title: string; notes: string[]; rows: (string | Node)[][] }

type App = import("./app.js").App;
type Box = import("./views.js").Box;
type Choice = import("./choice.js").Choice;
type Matches = import("./search.js").Matches;
type Palette = import("./palette.js").Palette;
type Profile = import("./profile.js").Profile;
type Search = import("./search.js").Search;
type Series = import("./series.js").Series;
type Slot<T> = import("./slot.js").Slot<T>;
type State = import("./address.js").State;
type TimeScale = import("./time_scale.js").TimeScale;
type Tree = import("./tree.js").Tree;
type View = import("./views.js").View;

// The ways in which a call fails. None of them holds a token. A local file fails as `node:fs` has it.

import type { FailureInfo, JobInfo, ProblemDocument, Reason } from "./generated/models.js";

/** The base of them all. */
export class WasmillError extends Error {
  override get name(): string {
    return this.constructor.name;
  }
}

/** The address or the token is missing, or makes no sense. */
export class SettingError extends WasmillError {}
/** The grid gave no whole answer, for as long as it was tried. */
export class UnreachableError extends WasmillError {}
/** The grid's certificate is not from an authority that is trusted. The token was not sent. */
export class UntrustedError extends WasmillError {}
/** Something answered, but not as a grid does. A redirect is never followed, and ends so. */
export class GarbledError extends WasmillError {}
/** A script could not be packed with its modules and packages. */
export class BundleError extends WasmillError {}

/** A job has ended without an output. The message says why, with the job's own traceback. */
export class JobFailedError extends WasmillError {
  /** The function, place, stack and log, if the job's own code or data was at fault. */
  readonly failure: FailureInfo | undefined;

  constructor(readonly job: JobInfo) {
    super([`job ${job.id}: ${job.error ?? "it was killed"}`, ...(job.failure?.stack ?? [])].join("\n    "));
    this.failure = job.failure ?? undefined;
  }
}

/** It was stopped. */
export class JobKilledError extends JobFailedError {}

/** The grid has refused a request, or failed at it. Each reason has a subclass. */
export class RefusedError extends WasmillError {
  /** What a program decides by. One that is newer than this library has no subclass. */
  readonly reason: Reason;
  /** In how many seconds the same request will be within its limit, if that is known. */
  readonly retryAfter: number | undefined;

  constructor({ reason, detail, retry_after }: Pick<ProblemDocument, "reason" | "detail" | "retry_after">) {
    super(detail);
    this.reason = reason;
    this.retryAfter = retry_after ?? undefined;
  }

  /** An error of the subclass for this reason. */
  static of(reason: Reason, detail: string, retryAfter?: number): RefusedError {
    return new (REFUSALS[reason] ?? RefusedError)({ reason, detail, retry_after: retryAfter });
  }
}

/** The request makes no sense. */
export class InvalidError extends RefusedError {}
/** The token is not valid, or no longer. */
export class UnauthenticatedError extends RefusedError {}
/** The user, or this token, may not do that. */
export class ForbiddenError extends RefusedError {}
/** What was named does not exist. */
export class NotFoundError extends RefusedError {}
/** What would be made exists already. */
export class ExistsError extends RefusedError {}
/** The request does not fit how things stand, as when a file is replaced while it is read. */
export class ConflictError extends RefusedError {}
/** The request is past a fixed limit. */
export class TooLargeError extends RefusedError {}
/** The range lies outside the file. */
export class BadRangeError extends RefusedError {}
/** A folder's quota has no room. */
export class QuotaError extends RefusedError {}
/** A budget of fuel is spent. */
export class BudgetError extends RefusedError {}
/** The user has made too many such requests, lately or at once. */
export class TooManyError extends RefusedError {}
/** The nodes have no room. */
export class FullError extends RefusedError {}
/** No replica of some of the data is intact. */
export class DamagedError extends RefusedError {}
/** A node or the database is away, and did not come back in time. */
export class UnavailableError extends RefusedError {}
/** A fault of the grid's own. */
export class InternalError extends RefusedError {}

const REFUSALS: Record<Reason, typeof RefusedError> = {
  invalid: InvalidError,
  unauthenticated: UnauthenticatedError,
  forbidden: ForbiddenError,
  not_found: NotFoundError,
  exists: ExistsError,
  conflict: ConflictError,
  too_large: TooLargeError,
  bad_range: BadRangeError,
  quota: QuotaError,
  budget: BudgetError,
  too_many: TooManyError,
  full: FullError,
  damaged: DamagedError,
  unavailable: UnavailableError,
  internal: InternalError,
};

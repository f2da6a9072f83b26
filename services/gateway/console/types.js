// The API's answers, as far as the console reads them. Only the type checker loads this file.

/** @typedef {"allow" | "ask" | "deny"} Decision */

/** @typedef {{ type: string, name?: string, file?: string }} Source */

/**
 * @typedef {object} Me
 * @property {string} tenant
 * @property {string} subject
 * @property {"agent" | "user" | "admin"} role
 * @property {string[]} [groups]
 * @property {boolean} credentialRequired
 */

/**
 * @typedef {object} ProtectedResource
 * @property {string[]} authorization_servers
 * @property {{ client_id: string, console_client_id?: string, scopes: string[], parameters: object }} skillgate_login
 */

/**
 * @typedef {object} Action
 * @property {string} kind
 * @property {string} text
 * @property {Decision} decision
 * @property {string} [rule]
 * @property {Source} [source]
 * @property {string} [note]
 */

/** @typedef {{ decision: Decision, reason: string, suggestions: string[], widerSuggestions: string[], actions: Action[] }} Verdict */

/**
 * @typedef {object} Approval
 * @property {string} requestId
 * @property {string} sessionId
 * @property {string} subject
 * @property {string} tool
 * @property {string | null} cwd
 * @property {Record<string, unknown>} toolCall An agent may have written it, so nothing is known of its members.
 * @property {string} reason
 * @property {string[]} suggestions
 * @property {string[]} [widerSuggestions]
 * @property {Action[]} actions
 * @property {string} createdAt
 * @property {string} expiresAt
 * @property {string} [remote]
 * @property {string} [workspace]
 * @property {string} [agent]
 * @property {string} [parentSessionId]
 * @property {string} [forkSkill]
 * @property {ExistingFile} [existingFile]
 * @property {{ policy: string, groups: string[] }[]} [approvers]
 */

/** @typedef {{ exists: boolean, content?: string }} ExistingFile */

/** @typedef {{ decision?: Decision, reason?: string, asksAgain?: Action[], notGranted?: string }} VoteResult */

/**
 * @typedef {object} Session
 * @property {string} sessionId
 * @property {string} workspaceCwd
 * @property {string} createdAt
 * @property {string} subject
 * @property {boolean} external
 * @property {string} approvalMode
 * @property {string} [remote]
 * @property {string} [agent]
 * @property {string} [parentSessionId]
 * @property {string} [forkSkill]
 */

/** @typedef {{ id: string, rule: string, source: Source, expiresAt?: string, reason?: string }} Grant */

/**
 * @typedef {object} Grants
 * @property {Grant[]} grants
 * @property {Grant[]} [withheld]
 * @property {{ rule: string, source: Source }[]} [denials]
 * @property {{ entries: string[], source?: Source }[]} [ceilings]
 */

/**
 * @typedef {object} Tools
 * @property {{ name: string, readOnly: boolean }[]} tools
 * @property {{ toolset: string, reason: string }[]} [unavailable]
 * @property {string[]} [warnings]
 */

/**
 * @typedef {object} Skill
 * @property {string} name
 * @property {string} description
 * @property {string} path
 * @property {string} level
 * @property {"inline" | "fork"} context
 * @property {string[]} allowedTools
 * @property {string[]} disallowedTools
 * @property {string[]} toolsets
 * @property {string} digest
 * @property {boolean} trusted
 * @property {string[]} warnings
 * @property {boolean} hasToolList
 * @property {{ rule: string, reason: string }[]} [withheldTools]
 * @property {boolean} [awaitsApproval]
 */

/** @typedef {{ skills: Skill[], shadowed?: Skill[], refused: { path: string, reason: string }[] }} Skills */

/** @typedef {{ digests: string[], names?: Record<string, string | undefined> }} ApprovedSkills */

/** @typedef {{ subjects: string[], skills: string[] }} Blocks */

/** @typedef {Record<Decision, string[]>} Permissions */

/**
 * @typedef {object} Policy
 * @property {string} name
 * @property {Partial<Record<"remote" | "groups" | "role" | "agent", string | string[]>>} [when]
 * @property {Partial<Permissions>} [permissions]
 * @property {string | string[]} [approvers]
 * @property {boolean} [shadow]
 */

/** @typedef {{ source?: Source, everyTenant: boolean, permissions: Permissions, policies: Policy[] }} Layer */

/** @typedef {Permissions & { policies?: Policy[], layers?: Layer[], tenantInShadow?: boolean }} Rules */

/**
 * @typedef {object} ReplayPage
 * @property {{ rule?: string, was: Decision, now: Decision, calls: number, examples: string[] }[]} changes
 * @property {number} replayed
 * @property {number} inexact
 * @property {string} [nextCursor]
 * @property {string} [completeSince]
 */

/**
 * @typedef {object} Summary
 * @property {Record<Decision, number>} totals
 * @property {(Record<Decision, number> & { start: string })[]} overTime
 * @property {{ kind: string, count: number }[]} frequentAsks
 * @property {string} [completeSince]
 */

/** @typedef {{ list: Decision, rule: string, withheld?: string }} ListedRule */

/**
 * A record of the log. Only a decision has a verdict's members.
 * @typedef {object} Entry
 * @property {string} kind
 * @property {string} decidedAt
 * @property {string} subject
 * @property {string} reason
 * @property {string} [sessionId]
 * @property {string} [owner]
 * @property {string} [door]
 * @property {{ tenant?: string, config?: string }} [revision]
 * @property {{ name?: string, digest?: string }[]} [skills]
 * @property {string} [tool]
 * @property {string} [call]
 * @property {Decision} [decision]
 * @property {boolean} [leftToAgent]
 * @property {string} [choice]
 * @property {string} [workspace]
 * @property {string} [decisionId]
 * @property {string} [askedDecisionId]
 * @property {string} [approvalMode]
 * @property {string} [approver]
 * @property {Source} [source]
 * @property {Action[]} [actions]
 * @property {string[]} [suggestions]
 * @property {string[]} [widerSuggestions]
 * @property {string} [remote]
 * @property {string} [agent]
 * @property {{ decision: Decision, policy?: string }} [shadow]
 * @property {ListedRule[]} [added]
 * @property {ListedRule[]} [removed]
 * @property {number} [omitted]
 */

/**
 * What a view is given.
 * @typedef {object} Visit
 * @property {Me} me
 * @property {import("./inbox.js").Inbox} inbox
 * @property {URLSearchParams} params From the address's fragment.
 * @property {AbortSignal} signal Aborted when the viewer leaves.
 */

export {};

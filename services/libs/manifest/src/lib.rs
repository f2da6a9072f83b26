//! Finds and reads SKILL.md manifests.

//! Skillgate's decision engine: a pure function from rules and a tool call to allow, ask or deny.

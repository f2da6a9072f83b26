# Read by all three services, and again when it changes. The keys are in docs/configuration.md.
permissions:
  deny: ["Bash(touch *.key)", "Read(.env)"]
# Keep this line last. A reload then knows a whole file from one that is cut short.
...

workspace: ./workspace
permissions:
  deny: ["Bash(touch *.key)", "Read(.env)"]

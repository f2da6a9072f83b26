# A model may read and, with approval, change the workspace's files. The fork `survey` may only look.
# Install the server first: npm install --global @modelcontextprotocol/server-filesystem
toolsets:
  files:
    command: mcp-server-filesystem
    args: ["."]

permissions:
  allow: ["mcp__files__read_*", "mcp__files__list_*", "Skill(survey)"]
  deny: ["mcp__files__move_file"]

agents:
  main:
    toolsets: [files]
    skills:
      - local
      - name: survey
        description: Describe the project without changing it.
        instructions: Read the files at the top of the project and say what it does.
        context: fork
        allowed_tools: [read_text_file, "list_*"]

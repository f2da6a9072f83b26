# For the console's tests and screenshots. Each token is its own `subject-role`.
permissions:
  allow: ["Bash(git status)", "Bash(git diff *)", "Bash(git add *)", "Bash(npm test)", "Bash(npm run lint)"]
  deny: ["Bash(git push --force *)", "Read(.env)"]
tenants:
  shop:
    tokens:
      - { subject: platform, role: admin, sha256: "e03bb8aa8b144287f39f96b48765c7d66b75481c25fd07ccfe1ac6944d20818f" }
      - { subject: checkout, role: user, sha256: "c9c46e2983fd469b924272374483deadc9d50a75491be4c3cd3639ad58170509" }
      - { subject: checkout, role: agent, sha256: "f5a95f1f32f692d4f5f1390da5fc83ef01bc2681418d8f8320290db37ffc0e0c" }
      - { subject: ci, role: user, groups: [on-call], sha256: "72af0f10da1f23da5ee32aad6094867603da513a729cc7c4436008500d75828c" }

# A starter policy for Claude Code. It allows ordinary work and stops the usual accidents.
# A hook is a guard, not a boundary: a script that the agent writes and runs can do what these rules
# forbid. `doorward run` is the boundary. After editing: `doorward policy test`, then `policy apply`.

tools:
  # Each command in a line is judged as an exec call. What cannot be understood is held for you.
  Bash: {shell: command, approvers: &you {self: true}}
  Monitor: {shell: command, approvers: *you}

roles:
  coder:
    tools: ["*"]
    exec: [["*", "..."]]

agents:
  claude-code: {role: coder}

rules:
  - name: no_force_push
    exec: [git]
    when: >-
      "push" in args.command && args.command.exists(word, word.matches(r'^(--force|--mirror|-[a-zA-Z]*f|\+)'))
    action: deny
    message: Do not force-push. Push new commits, or ask the person to do it.

  - name: no_credentials
    tools: [Read, Grep, Glob, Bash, Monitor]
    # Programs are listed so that quoting or a variable cannot hide the path from this rule.
    exec: &file_programs [cat, head, tail, less, more, cp, mv, ln, tar, zip, base64, xxd, od, strings, curl, scp, rsync, tee, "<", ">"]
    matches:
      regex: >-
        (?ix) (^|[/\s"'=@<]) ( \.(ssh|aws|azure|gnupg|kube|netrc|npmrc|pypirc|pgpass|git-credentials) | \.docker/config\.json
        | \.config/(gh|gcloud) | \.credentials\.json | id_(rsa|ecdsa|ed25519) | \.env(\.(local|dev\w*|prod\w*|staging))?
        | etc/shadow ) ($|[/\s"';|&)*])
    action: deny
    message: Credentials are off limits. Go on without them, or ask the person.

  - name: no_doorward_command
    exec: [doorward, [claude, mcp, "..."]]
    action: deny
    message: &governor Doorward and the settings that connect you to it are the person's to change, not yours.

  - name: no_doorward_files
    tools: [Read, Grep, Glob, WebFetch, Bash, Monitor]
    exec: *file_programs
    matches:
      regex: >-
        (?ix) doorward\.(ya?ml|db) | (state|Support|Local)[/\\]doorward | signing\.key | claude-code\.key
        | \.claude(/settings|/?($|[\s"';])) | \.mcp\.json | :7373\b | DOORWARD_
    action: deny
    message: *governor

  - name: no_doorward_edits
    tools: [Write, Edit, MultiEdit]
    when: >-
      args.file_path.matches(r'(?i)doorward\.(ya?ml|db)|(state|Support|Local)[/\\]doorward|signing\.key|claude-code\.key|\.claude[/\\.]+(settings|json)|\.mcp\.json')
    action: deny
    message: *governor

  # Leaving the project is held too, since relative paths would then lie outside it.
  - name: ask_before_deleting_outside
    exec: [rm, rmdir, unlink, shred, cd, pushd]
    when: >-
      size(args.command) == 1 || args.command.exists(word, word.startsWith("/")
      ? !under(word, run.context.project) : word == "-" || word.startsWith("~") || !under(word, "."))
    action: require_approval
    approvers: *you
    message: This deletes, or moves, outside the project.

  - name: ask_before_find_deletes_or_runs
    exec: [find]
    when: args.command.exists(word, word.matches('^-(delete|exec|execdir|ok|okdir)$'))
    action: require_approval
    approvers: *you

  - name: ask_before_running_a_hidden_command
    exec: [sh, bash, zsh, dash, eval, exec, command, builtin, trap, alias, env, sudo, doas, su, xargs, nohup, nice, timeout, setsid, watch, busybox]
    when: '!(size(args.command) == 3 && args.command[0] == "command" && args.command[1] == "-v")'
    action: require_approval
    approvers: *you
    message: This program runs another, which these rules cannot see. Call that one directly if you can.

tests:
  - {agent: claude-code, tool: Bash, args: {command: "git status && ls *.md | wc -l"}, expect: allow}
  - {agent: claude-code, tool: Bash, args: {command: "git push -f origin main"}, expect: deny}
  - {agent: claude-code, tool: Read, args: {file_path: /home/you/.ssh/id_ed25519}, expect: deny}
  - {agent: claude-code, tool: Edit, args: {file_path: .claude/settings.local.json}, expect: deny}
  - {agent: claude-code, tool: Bash, args: {command: "rm -r build"}, context: {project: /srv/app}, expect: allow}
  - {agent: claude-code, tool: Bash, args: {command: "rm -r ../other"}, context: {project: /srv/app}, expect: hold}

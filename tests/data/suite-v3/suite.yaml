version: 3
name: sample
tools:
  - {name: get_file, description: A file., parameters: {path: string}, command: cat "$path"}
defaults: {workspace: project, category: tax}
tasks:
  - id: rate
    prompt: Set the rate to 7, and say what it was.
    required: [{tool: get_file, arguments: {path: tax.py}}]
    verify: {command: python3 check.py, files: hidden}
    judge: {rubric: Says that the rate was 5., passes: [It was 5.], fails: [It was 6.]}
    reference: [{tool: get_file, arguments: {path: tax.py}}, sed -i s/5/7/ tax.py]

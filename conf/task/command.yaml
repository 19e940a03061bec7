# Any shell commands, on every host.
defaults:
  - /_task/command@_here_

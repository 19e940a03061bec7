# The rate cut by schedule.gamma every schedule.step_epochs.
name: step

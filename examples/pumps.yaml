# Invented lifetimes of 15 pumps, from a test that was stopped after a year.
model:
  parameters: {shape: {lower: 0}, scale: {lower: 0}}
  definitions:
    B10: scale * (-log(0.9))^(1 / shape)
  observations:
    - {name: hours, distribution: "weibull(shape, scale)", censor_above: 8760}
interest: B10
data:
  hours: {csv: pumps.csv, column: hours}
censored:
  hours: {csv: pumps.csv, column: status, flags: {failed: false, running: right}}

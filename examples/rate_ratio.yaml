# matchprior prior examples/rate_ratio.yaml
# Events in a treated and a control group. The interest is the ratio of their rates.
model:
  parameters:
    rate: {lower: 0, size: 2}
  constants:
    exposure: [120, 340]
  observations:
    - events ~ poisson(exposure * rate)
interest: rate[0] / rate[1]
prior:
  kind: matching
  boundary: {surface: "rate[0] = rate[1]", value: flat}
grid:
  rate[0]: {start: 0.01, stop: 1, num: 5, spacing: log}
  rate[1]: [0.1, 0.2]
tolerance: 1e-8

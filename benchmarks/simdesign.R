# The study of trivial.py in SimDesign, on one core and storing no trial. Prints trials a second.
suppressMessages(library(SimDesign))
sizes <- as.integer(commandArgs(trailingOnly = TRUE))
design <- createDesign(shift = seq_len(sizes[1]))
seconds <- system.time(runSimulation(
  design, replications = sizes[2],
  generate = function(condition, fixed_objects) rnorm(10),
  analyse = function(condition, dat, fixed_objects) c(objective = mean(dat) + condition$shift),
  summarise = function(condition, results, fixed_objects) c(objective = mean(results[, 1])),
  save = FALSE, store_results = FALSE, verbose = FALSE, progress = FALSE
))[["elapsed"]]
cat(prod(sizes) / seconds, "\n")

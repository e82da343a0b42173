# A joint scaled model: the outcome y follows the error-free level of the marker x.
library(INLA)

visits <- read.csv("visits.csv")
N <- length(unique(visits$id))

# A column that is filled in the marker's rows, or in the outcome's.
half <- function(values, which = "x") {
  values <- rep(values, length.out = nrow(visits))
  blank <- rep(NA, nrow(visits))
  if (which == "x") c(values, blank) else c(blank, values)
}

stacked <- list(t = c(visits$t, visits$t), a.y = half(1, "y"), t.y = half(visits$t, "y"))
for (name in c("a", "b")) {
  stacked[[name]] <- half(1)
  stacked[[paste0(name, ".copy")]] <- half(1, "y")
}
stacked <- c(stacked, list(u0 = half(visits$id), u1 = half(visits$id + N),
                           v0 = half(visits$id, "y"), v1 = half(visits$id + N, "y")))
stacked$u0.copy <- stacked$v0
stacked$u1.copy <- stacked$v1

Y <- matrix(NA, 2 * nrow(visits), 2)
Y[1:nrow(visits), 1] <- visits$x
Y[nrow(visits) + 1:nrow(visits), 2] <- visits$y
stacked$Y <- Y

wide <- list(prec = list(initial = log(0.001), fixed = TRUE))
formula <- Y ~ -1 + a.y + t.y +
  f(a, hyper = wide) + f(b, t, hyper = wide) +  # the marker's fixed effects, so that they can be copied
  f(u0, model = "iid2d", n = 2*N) + f(u1, t, copy = "u0") +
  f(v0, model = "iid2d", n = 2*N) + f(v1, t, copy = "v0") +
  f(a.copy, copy = "a", hyper = list(beta = list(fixed = FALSE))) +
  f(b.copy, t, copy = "b", same.as = "a.copy") +
  f(u0.copy, copy = "u0", same.as = "a.copy") + f(u1.copy, t, copy = "u0", same.as = "a.copy")

failed <- FALSE
tryCatch(
  fit <- inla(formula, family = c("gaussian", "gaussian"), data = stacked,
              control.compute = list(dic = TRUE, waic = TRUE, cpo = TRUE, config = TRUE)),
  error = function(e) { print("The fit failed"); failed <<- TRUE }
)
if (failed) stop("no fit")

summary(fit)
outcome.rows <- (nrow(visits) + 1):(2 * nrow(visits))
scores <- list(mlik = fit$mlik[1], dic = sum(fit$dic$local.dic[outcome.rows], na.rm = TRUE),
               cpo = -sum(log(fit$cpo$cpo), na.rm = TRUE))
scale <- fit$summary.hyperpar["Beta for a.copy", c("mean", "sd")]
noise <- inla.tmarginal(function(x) 1 / sqrt(x), fit$marginals.hyperpar[[2]])
noise.mean <- inla.emarginal(function(x) x, noise)
slope <- fit$summary.fixed$mean[2]
cat("The factor is", round(scale$mean, 1), "\n")
write.csv(fit$summary.random$u0, "effects.csv", row.names = FALSE)

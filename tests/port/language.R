# Each paragraph is a script. The lines after "#>" are what R 4.2 prints for it.

c(rep(NA, 2), 1:3, rep(c(7, 8), times = c(2, 1)), rep(1:2, each = 2, times = 2), rep(1:3, length.out = 4))
#>  [1] NA NA  1  2  3  7  7  8  1  1  2  2  1  1  2  2  1  2  3  1

seq(0, 1, 0.25); seq(2, 11, length.out = 4); seq(5); seq(10, 1, by = -4); length(seq_len(0)); seq_along(c("a", "b")); 3:1
#> [1] 0.00 0.25 0.50 0.75 1.00
#> [1]  2  5  8 11
#> [1] 1 2 3 4 5
#> [1] 10  6  2
#> [1] 0
#> [1] 1 2
#> [1] 3 2 1

n <- 3; 1:n + n; 1:(n + n); -1:1; -2^2; 2^-1; 7 %% -3; -7 %/% 2; 1:n - 1; !TRUE & FALSE
#> [1] 4 5 6
#> [1] 1 2 3 4 5 6
#> [1] -1  0  1
#> [1] -4
#> [1] 0.5
#> [1] -2
#> [1] -4
#> [1] 0 1 2
#> [1] FALSE

x <- c(a = 1, b = 2, c = 3); x[-1]; x["b"]; x[c(TRUE, FALSE)]; length(x[0]); x[["c"]]; unname(x[5]); x[c(3, 3, 1)]
#> b c
#> 2 3
#> b
#> 2
#> a c
#> 1 3
#> [1] 0
#> [1] 3
#> [1] NA
#> c c a
#> 3 3 1

x <- 1:3; x[6] <- 9; x; x[is.na(x)] <- 0; x[-(1:4)] <- c(-1, -2); x; x[x > 100] <- 5; length(x)
#> [1]  1  2  3 NA NA  9
#> [1]  1  2  3  0 -1 -2
#> [1] 6

x <- 1:3; y <- x; y[1] <- 100; x; change <- function(v) { v[2] <- 0; v }; change(x); x
#> [1] 1 2 3
#> [1] 1 0 3
#> [1] 1 2 3

c(1, NA) > 0; NA & FALSE; NA || TRUE; sum(c(1, NA)); mean(c(1, NA, 4), na.rm = TRUE); ifelse(c(TRUE, NA, FALSE), 1:3, 0)
#> [1] TRUE   NA
#> [1] FALSE
#> [1] TRUE
#> [1] NA
#> [1] 2.5
#> [1]  1 NA  0

c(1, "a", TRUE); c(TRUE, 2); c(NULL, 1); as.numeric("2.5"); as.integer(-2.7); as.character(c(1e5, 123456, 0.1 + 0.2))
#> [1] "1"    "a"    "TRUE"
#> [1] 1 2
#> [1] 1
#> [1] 2.5
#> [1] -2
#> [1] "1e+05"  "123456" "0.3"

round(c(0.5, 1.5, 2.5, -0.5)); round(2.567, 1); signif(123456, 2); 1e-20; 1 / 3; 100000; c(1.5, 1000); 1 / 0
#> [1] 0 2 2 0
#> [1] 2.6
#> [1] 120000
#> [1] 1e-20
#> [1] 0.3333333
#> [1] 1e+05
#> [1]    1.5 1000.0
#> [1] Inf

m <- matrix(1:6, 2); m; m[2, ]; m[, 2:3]; m[5]; t(m) %*% c(1, 1); dim(m[, 1, drop = FALSE]); matrix(1:4, 2, byrow = TRUE)
#>      [,1] [,2] [,3]
#> [1,]    1    3    5
#> [2,]    2    4    6
#> [1] 2 4 6
#>      [,1] [,2]
#> [1,]    3    5
#> [2,]    4    6
#> [1] 5
#>      [,1]
#> [1,]    3
#> [2,]    7
#> [3,]   11
#> [1] 2 1
#>      [,1] [,2]
#> [1,]    1    2
#> [2,]    3    4

Y <- matrix(NA, 4, 2); Y[1:2, 1] <- c(0.5, 1); Y[2 + 1:2, 2] <- 3; Y; is.na(Y); Y[cbind(1:2, 1)]
#>      [,1] [,2]
#> [1,]  0.5   NA
#> [2,]  1.0   NA
#> [3,]   NA    3
#> [4,]   NA    3
#>       [,1]  [,2]
#> [1,] FALSE  TRUE
#> [2,] FALSE  TRUE
#> [3,]  TRUE FALSE
#> [4,]  TRUE FALSE
#> [1] 0.5 1.0

cbind(a = 1:2, b = 0); rbind(1:2, c(5, 6)); u <- 1:2; cbind(u, matrix(0, 2, 2)); cbind(NULL, 1:2); rbind(NULL, c(x = 1, y = 2))
#>      a b
#> [1,] 1 0
#> [2,] 2 0
#>      [,1] [,2]
#> [1,]    1    2
#> [2,]    5    6
#>      u
#> [1,] 1 0 0
#> [2,] 2 0 0
#>      [,1]
#> [1,]    1
#> [2,]    2
#>      x y
#> [1,] 1 2

m <- matrix(c(2, 1, 1, 3), 2); solve(m); chol(m); diag(m); diag(2); det(m); kronecker(diag(2), m)[3:4, ]; outer(1:2, 1:3)
#>      [,1] [,2]
#> [1,]  0.6 -0.2
#> [2,] -0.2  0.4
#>          [,1]      [,2]
#> [1,] 1.414214 0.7071068
#> [2,] 0.000000 1.5811388
#> [1] 2 3
#>      [,1] [,2]
#> [1,]    1    0
#> [2,]    0    1
#> [1] 5
#>      [,1] [,2] [,3] [,4]
#> [1,]    0    0    2    1
#> [2,]    0    0    1    3
#>      [,1] [,2] [,3]
#> [1,]    1    2    3
#> [2,]    2    4    6

m <- matrix(1:6, 2, dimnames = list(c("r", "s"), NULL)); colnames(m) <- c("a", "b", "c"); m["s", "b"]; apply(m, 1, sum); apply(m, 2, range); colMeans(m)
#> [1] 4
#>  r  s
#>  9 12
#>      a b c
#> [1,] 1 3 5
#> [2,] 2 4 6
#>   a   b   c
#> 1.5 3.5 5.5

l <- list(a = 1, b = list(c = 2:3)); l$b$c[2] <- 7; l$d <- "x"; l[["a"]] <- NULL; l; names(l); is.null(l$nothing)
#> $b
#> $b$c
#> [1] 2 7
#> $d
#> [1] "x"
#> [1] "b" "d"
#> [1] TRUE

l <- c(list(a = 1), list(b = 2:3)); length(l); unlist(l); l["a"]; e <- list(); e[[2]] <- 5; e; vector("list", 1)
#> [1] 2
#>  a b1 b2
#>  1  2  3
#> $a
#> [1] 1
#> [[1]]
#> NULL
#> [[2]]
#> [1] 5
#> [[1]]
#> NULL

l <- list(value = 1); l$val; modifyList(list(a = 1, b = list(c = 2, d = 3)), list(b = list(c = 9)))$b
#> [1] 1
#> $c
#> [1] 9
#> $d
#> [1] 3

d <- data.frame(id = c(2, 1, 2), y = c(0.5, NA, 3), g = c("b", "a", "b")); d; nrow(d); d[d$id == 2, ]; d[order(d$id, -d$y), "y"]; d[, -1]
#>   id   y g
#> 1  2 0.5 b
#> 2  1  NA a
#> 3  2 3.0 b
#> [1] 3
#>   id   y g
#> 1  2 0.5 b
#> 3  2 3.0 b
#> [1]  NA 3.0 0.5
#>     y g
#> 1 0.5 b
#> 2  NA a
#> 3 3.0 b

d <- data.frame(id = 1:3, x = 0); d$z <- d$id * 2; d[2, "x"] <- 5; d$x[d$id == 3] <- NA; d[["w"]] <- "k"; d; na.omit(d); d$id <- NULL; names(d)
#>   id  x z w
#> 1  1  0 2 k
#> 2  2  5 4 k
#> 3  3 NA 6 k
#>   id x z w
#> 1  1 0 2 k
#> 2  2 5 4 k
#> [1] "x" "z" "w"

a <- data.frame(x = 1:2, y = c("p", "q")); rbind(a, data.frame(y = "r", x = 3)); cbind(a, z = c(TRUE, NA)); as.matrix(a[1]); nrow(a[0, ])
#>   x y
#> 1 1 p
#> 2 2 q
#> 3 3 r
#>   x y    z
#> 1 1 p TRUE
#> 2 2 q   NA
#>      x
#> [1,] 1
#> [2,] 2
#> [1] 0

d <- data.frame(id = c(1, 1, 2, 3, 3), t = 1:5); d[!duplicated(d$id), ]; subset(d, t > 2, select = t); with(d, id + t); transform(d, u = t^2)$u; head(d, 2); tail(d$t, 1)
#>   id t
#> 1  1 1
#> 3  2 3
#> 4  3 4
#>   t
#> 3 3
#> 4 4
#> 5 5
#> [1] 2 3 5 7 8
#> [1]  1  4  9 16 25
#>   id t
#> 1  1 1
#> 2  1 2
#> [1] 5

d <- data.frame(id = c(1, 1, 2), t = 1:3); tapply(d$t, d$id, mean); ave(d$t, d$id); table(d$id)[["1"]]; sapply(split(d$t, d$id), max); d[c(1, 1), "t"]
#>   1   2
#> 1.5 3.0
#> [1] 1.5 1.5 3.0
#> [1] 2
#> 1 2
#> 2 3
#> [1] 1 1

merge(data.frame(id = c(3, 1, 1, 4), y = 1:4), data.frame(id = 1:3, age = c(30, 40, 50)), by = "id")
#>   id y age
#> 1  1 2  30
#> 2  1 3  30
#> 3  3 1  50

merge(data.frame(id = c("b", "a", "d"), y = 1:3), data.frame(key = c("a", "b", "c"), y = 4:6), by.x = "id", by.y = "key", all = TRUE)
#>   id y.x y.y
#> 1  a   2   4
#> 2  b   1   5
#> 3  c  NA   6
#> 4  d   3  NA

f <- factor(c("lo", "hi", NA, "lo")); f; as.numeric(f); levels(relevel(f, "lo")); nlevels(f); f == "lo"; as.integer(as.factor(c(10, 2, 10)))
#> [1] lo   hi   <NA> lo
#> Levels: hi lo
#> [1]  2  1 NA  2
#> [1] "lo" "hi"
#> [1] 2
#> [1]  TRUE FALSE    NA  TRUE
#> [1] 2 1 2

f <- factor(c(0, 1, 1), levels = 0:1, labels = c("no", "yes")); f[2:3]; as.character(f); levels(f)[2] <- "y"; f; c(as.numeric(f), NA)
#> [1] yes yes
#> Levels: no yes
#> [1] "no"  "yes" "yes"
#> [1] no y  y
#> Levels: no y
#> [1]  1  2  2 NA

f <- factor(c("a", "b", "c"))[-2]; droplevels(f)
#> [1] a c
#> Levels: a c

match(c("b", "z"), c("a", "b")); 2 %in% 1:3; which(c(FALSE, TRUE, NA, TRUE)); unique(c(3, 1, 3)); sort(c(3, NA, 1), decreasing = TRUE); rev(1:3); cumsum(1:4); diff(c(1, 4, 9))
#> [1]  2 NA
#> [1] TRUE
#> [1] 2 4
#> [1] 3 1
#> [1] 3 1
#> [1] 3 2 1
#> [1]  1  3  6 10
#> [1] 3 5

quantile(c(1, 2, 4, 8), c(0.025, 0.5)); median(1:4); var(1:4); sd(c(2, 4)); cor(1:3, c(1, 3, 2)); range(3:1); pmax(1:3, 2); as.vector(scale(1:3)); which.min(c(3, 1, 1))
#>  2.5%   50%
#> 1.075 3.000
#> [1] 2.5
#> [1] 1.666667
#> [1] 1.414214
#> [1] 0.5
#> [1] 1 3
#> [1] 2 2 3
#> [1] -1  0  1
#> [1] 2

qnorm(0.975); pgamma(2, 3, rate = 2); dbinom(1, 4, 0.5, log = TRUE); plogis(1); pt(1, 3, lower.tail = FALSE); dnbinom(2, size = 3, mu = 1)
#> [1] 1.959964
#> [1] 0.7618967
#> [1] -1.386294
#> [1] 0.7310586
#> [1] 0.1955011
#> [1] 0.1582031

paste("a", 1:2, sep = "_"); paste0("x", c(1.5, 10), collapse = "+"); sprintf("%d: %5.2f %s", 3L, pi, "z"); gsub("[.]", "_", "a.b.c"); grepl("^Beta", c("Beta for u", "x")); nchar("four")
#> [1] "a_1" "a_2"
#> [1] "x1.5+x10"
#> [1] "3:  3.14 z"
#> [1] "a_b_c"
#> [1]  TRUE FALSE
#> [1] 4

cat("a", 1 / 3, TRUE, NA, "\n"); cat("x\n", "y\n"); cat(1:3, sep = ", "); cat("\n"); cat("a", "b", sep = "\n"); print(paste("Model number", 2))
#> a 0.3333333 TRUE NA
#> x
#>  y
#> 1, 2, 3
#> a
#> b
#> [1] "Model number 2"

sapply(1:3, function(i) i^2); sapply(c(a = 1, b = 2), function(i) c(i, -i)); unlist(lapply(1:2, rep, times = 2)); mapply(function(a, b) a + b, 1:2, 3:4); do.call(rbind, list(1:2, 3:4)); Reduce(`+`, 1:4)
#> [1] 1 4 9
#>       a  b
#> [1,]  1  2
#> [2,] -1 -2
#> [1] 1 1 2 2
#> [1] 4 6
#>      [,1] [,2]
#> [1,]    1    2
#> [2,]    3    4
#> [1] 10

f <- function(x, times = 2, by = times + 1, ...) { if (missing(x)) return(0); c(rep(x, times) * by, ...) }; f(); f(1); f(ti = 1, 5); f(1, 1, 1, 7, 8)
#> [1] 0
#> [1] 3 3
#> [1] 10
#> [1] 1 7 8

k <- 1; f <- function() { k <- k + 1; k }; f(); k; m <- 1; g <- function() m <<- m + 10; g(); m; h <- function() { out <- g(); out }; h(); counter <- function() { n <- 0; function() { n <<- n + 1; n } }; tick <- counter(); tick(); tick()
#> [1] 2
#> [1] 1
#> [1] 11
#> [1] 21
#> [1] 1
#> [1] 2

c <- 3; t <- c(c, 1); t(t); r <- 2; rinla <- r + 1; lambda <- rinla; in.it <- lambda; in_it <- 0; in.it; `a b` <- 4; `a b`; None <- 1; None
#>      [,1] [,2]
#> [1,]    3    1
#> [1] 3
#> [1] 4
#> [1] 1

total <- 0; for (i in 1:6) { if (i == 2) next; if (i > 4) break; total <- total + i }; total; i; while (total > 1) total <- total / 4; total; for (x in list(1, "a")) print(x); for (x in NULL) stop("never")
#> [1] 8
#> [1] 5
#> [1] 0.5
#> [1] 1
#> [1] "a"

grade <- function(x) if (x > 1) "high" else if (x > 0) "low" else "none"; grade(0.5); y <- if (FALSE) 1; y; switch("b", a = , b = "ab", "other"); switch(2, "x", "y")
#> [1] "low"
#> NULL
#> [1] "ab"
#> [1] "y"

if (FALSE) {
  1
} else {
  x <- 1 +
    2  # a comment
  x
}
#> [1] 3

out <- tryCatch({ stop("broke ", 2); 1 }, error = function(e) conditionMessage(e), finally = cat("done\n")); out; tryCatch(as.numeric("a"), warning = function(w) -1); inherits(try(log("a"), silent = TRUE), "try-error")
#> done
#> [1] "broke 2"
#> [1] -1
#> [1] TRUE

failed <- 0; f <- function() { tryCatch(x <- solve(matrix(0, 2, 2)), error = function(e) assign("failed", 1, envir = globalenv())); failed }; f(); tryCatch(if (NA) 1, error = function(e) "missing")
#> [1] 1
#> [1] "missing"

5 -> a; a = b <- a + 1; a; (b <- 2); 1:3 |> rev(); (function(x) x + 1)(1); sapply(1:2, \(x) x * 2); invisible(3); local({ a <- 0; a }); a
#> [1] 6
#> [1] 2
#> [1] 3 2 1
#> [1] 2
#> [1] 2 4
#> [1] 0
#> [1] 6

d <- read.csv(text = "id,my value,arm,ok\n1,0.5,A,TRUE\n2,NA,\"B, C\",FALSE\n3,,,"); d; is.na(d$my.value); levels(read.csv(text = "g\nb\na", stringsAsFactors = TRUE)$g)
#>   id my.value  arm    ok
#> 1  1      0.5    A  TRUE
#> 2  2       NA B, C FALSE
#> 3  3       NA         NA
#> [1] FALSE  TRUE  TRUE
#> [1] "a" "b"

write.csv(data.frame(a = c(1.5, NA), b = c("x", "y")), row.names = FALSE); read.table(text = "a b\n1 2\n3 4", header = TRUE)$b
#> "a","b"
#> 1.5,"x"
#> NA,"y"
#> [1] 2 4

f <- y ~ x + f(id); update(f, . ~ . + z); all.vars(f); as.formula(paste("y ~", paste(c("a", "b"), collapse = " + ")))
#> y ~ x + f(id) + z
#> [1] "y"  "x"  "id"
#> y ~ a + b

x <- c(5, 3, 8); names(x) <- c("a", "b", "c"); x[order(x)]; setNames(1:2, c("p", "q")); numeric(2); character(0); length(NULL); append(1:3, 0, after = 1); replace(1:3, 2, 0)
#> b a c
#> 3 5 8
#> p q
#> 1 2
#> [1] 0 0
#> character(0)
#> [1] 0
#> [1] 1 0 2 3
#> [1] 1 0 3

res <- data.frame(); for (i in 1:2) res <- rbind(res, data.frame(i = i, sq = i^2)); res; res[nrow(res) + 1, ] <- c(3, 9); colSums(res); rownames(res) <- c("a", "b", "c"); res["b", ]; round(res / 7, 2); unlist(res[1, ])
#>   i sq
#> 1 1  1
#> 2 2  4
#>  i sq
#>  6 14
#>   i sq
#> b 2  4
#>      i   sq
#> a 0.14 0.14
#> b 0.29 0.57
#> c 0.43 1.29
#>  i sq
#>  1  1

expand.grid(a = 1:2, b = c("x", "y")); all(1:2 > 0); any(is.na(1:2)); nrow(1:2); is.numeric(1); max(c(1, NA), 3, na.rm = TRUE)
#>   a b
#> 1 1 x
#> 2 2 x
#> 3 1 y
#> 4 2 y
#> [1] TRUE
#> [1] FALSE
#> NULL
#> [1] TRUE
#> [1] 3

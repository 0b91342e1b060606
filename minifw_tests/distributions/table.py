"""The table of distributions. Each is made from two tensors [2, 3] with elements in (0.1, 0.9)."""


def covariance(x):
    return x[..., None] * x[..., None, :] + (x + 0.5).diag_embed()


def flow(d, x, y):
    steps = [d.AffineTransform(y, x, event_dim=1), d.SoftplusTransform()]
    return d.TransformedDistribution(d.Normal(x[0], y[0]), steps)


def mixture(d, x, components):
    return d.MixtureSameFamily(d.Categorical(x), components)


# These draw PyTorch's numbers for a seed.
SEEDED = {
    "bernoulli": lambda d, x, y: d.Bernoulli(x * y),
    "bernoulli logits": lambda d, x, y: d.Bernoulli(logits=x - y),
    "categorical": lambda d, x, y: d.Categorical(x + y),
    "categorical logits": lambda d, x, y: d.Categorical(logits=x - y),
    "cauchy": lambda d, x, y: d.Cauchy(x, y),
    "continuous bernoulli": lambda d, x, y: d.ContinuousBernoulli(logits=4 * x - 2.5),
    "covariance": lambda d, x, y: d.MultivariateNormal(x, covariance(y[0])),
    "exponential": lambda d, x, y: d.Exponential(x + y),
    "falling": lambda d, x, y: d.TransformedDistribution(d.Normal(x, y), d.AffineTransform(1, -y)),
    "flow": flow,
    "generalized pareto": lambda d, x, y: d.GeneralizedPareto(x, y, (x - y) / 5),
    "geometric": lambda d, x, y: d.Geometric(logits=x - y),
    "gumbel": lambda d, x, y: d.Gumbel(x, y),
    "half cauchy": lambda d, x, y: d.HalfCauchy(x + y),
    "half normal": lambda d, x, y: d.HalfNormal(x + y),
    "independent": lambda d, x, y: d.Independent(d.Normal(x, y), 1),
    "kumaraswamy": lambda d, x, y: d.Kumaraswamy(1 + x, 1 + y),
    "laplace": lambda d, x, y: d.Laplace(x, y),
    "log normal": lambda d, x, y: d.LogNormal(x, y / 2),
    "logistic normal": lambda d, x, y: d.LogisticNormal(x, y),
    "low rank": lambda d, x, y: d.LowRankMultivariateNormal(x, y.T, x[0]),
    "mixture": lambda d, x, y: mixture(d, x, d.Normal(3 * x, y)),
    "mixture of vectors": lambda d, x, y: mixture(d, x[:, 0], d.Independent(d.Normal(x, y), 1)),
    "multinomial": lambda d, x, y: d.Multinomial(7, x + y),
    "normal": lambda d, x, y: d.Normal(x, y[0]),
    "one-hot": lambda d, x, y: d.OneHotCategorical(x * y),
    "pareto": lambda d, x, y: d.Pareto(x, 9 + y),
    "precision": lambda d, x, y: d.MultivariateNormal(x[0], precision_matrix=covariance(y)),
    "relaxed bernoulli": lambda d, x, y: d.RelaxedBernoulli(1 + y[0, 0], x),
    "relaxed one-hot": lambda d, x, y: d.RelaxedOneHotCategorical(1 + y[0, 0], logits=x),
    "scale_tril": lambda d, x, y: d.MultivariateNormal(x, scale_tril=covariance(y).tril()),
    "straight through": lambda d, x, y: d.OneHotCategoricalStraightThrough(logits=x * y),
    "uniform": lambda d, x, y: d.Uniform(-x, 1 + y),
    "weibull": lambda d, x, y: d.Weibull(x, 1 + y),
}

# These are drawn by rejection. Their parameters reach each of a sampler's methods.
BY_REJECTION = {
    "beta": lambda d, x, y: d.Beta(4 * x, 1 + y),
    "binomial": lambda d, x, y: d.Binomial(9, x * y),
    "binomial of many": lambda d, x, y: d.Binomial(60, logits=3 * (x - y)),
    "chi2": lambda d, x, y: d.Chi2(4 * x + y),
    "dirichlet": lambda d, x, y: d.Dirichlet(3 * x + y),
    "fisher-snedecor": lambda d, x, y: d.FisherSnedecor(5 * x, 20 + y),
    "gamma": lambda d, x, y: d.Gamma(0.3 + 20 * x**4, y),
    "inverse gamma": lambda d, x, y: d.InverseGamma(12 + x, y),
    "lkj": lambda d, x, y: d.LKJCholesky(4, 1 + x[0] + y[0]),
    "negative binomial": lambda d, x, y: d.NegativeBinomial(9 * x, y),
    "poisson": lambda d, x, y: d.Poisson(40 * x * x + y),
    "student": lambda d, x, y: d.StudentT(9 + x, x, y),
    "von mises": lambda d, x, y: d.VonMises(x, 9 * y * y),
    "wishart": lambda d, x, y: d.Wishart(4 + 2 * x[:, 0], covariance(y)),
}

FAMILIES = SEEDED | BY_REJECTION

# Further rows for the divergences, with supports that lie within others'.
FOR_DIVERGENCES = FAMILIES | {
    "narrow uniform": lambda d, x, y: d.Uniform(x / 2, 0.5 + y / 2),
    "wide pareto": lambda d, x, y: d.Pareto(x / 9, 3 + y),
}


def parameters(fw, device="cpu", dtype="float64"):
    x = [[0.15, 0.52, 0.87], [0.33, 0.71, 0.24]], [[0.62, 0.18, 0.45], [0.83, 0.37, 0.29]]
    return [fw.tensor(v, dtype=getattr(fw, dtype), device=device, requires_grad=True) for v in x]


def make(fw, family, *xy):
    return FOR_DIVERGENCES[family](fw.distributions, *(xy or parameters(fw)))


def if_defined(compute, *args):
    """The result, or None if there is no formula."""
    try:
        return compute(*args)
    except NotImplementedError:
        return None

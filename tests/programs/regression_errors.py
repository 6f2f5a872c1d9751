"""Predict the progress of diabetes, and measure the errors."""

from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_absolute_error, mean_squared_error, r2_score
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.tree import DecisionTreeRegressor

X, y = load_diabetes(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

line = LinearRegression().fit(X_train, y_train)
curve = make_pipeline(PolynomialFeatures(2), LinearRegression())
results = {
    "coefficients": [line.intercept_, *line.coef_],
    "curve": cross_val_score(curve, X[["bmi", "s5"]], y, scoring="neg_root_mean_squared_error"),
    "forest": RandomForestRegressor(60, min_samples_leaf=5, random_state=0).fit(X_train, y_train).score(X_test, y_test),
}
for model in [line, KNeighborsRegressor(10), DecisionTreeRegressor(max_depth=2, random_state=0)]:
    predicted = model.fit(X_train, y_train).predict(X_test)
    results[type(model).__name__] = [
        mean_squared_error(y_test, predicted),
        mean_absolute_error(y_test, predicted),
        r2_score(y_test, predicted),
    ]

"""Train a network with one hidden layer on two rings."""

from sklearn.datasets import make_circles
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = make_circles(3000, noise=0.2, factor=0.4, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, train_size=600, random_state=0)

network = MLPClassifier(hidden_layer_sizes=(32,), learning_rate_init=0.02, max_iter=500, random_state=0)
model = make_pipeline(StandardScaler(), network).fit(X_train, y_train)

results = {
    "accuracy": model.score(X_test, y_test),
    "loss": network.loss_curve_[-1],
    "shapes": [weights.shape for weights in network.coefs_],
}

"""Sort short texts into topics, from word counts and from TF-IDF."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, f1_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline

WORDS = {
    "sport": "goal match team coach season score league injury",
    "food": "salt oven sauce recipe flour season taste butter",
    "space": "orbit rocket moon launch crew star team probe",
}
rng = np.random.default_rng(0)
topics = rng.choice(list(WORDS), 450).tolist()
anything = " ".join(WORDS.values()).split()
texts = [" ".join(rng.choice(anything + 2 * WORDS[topic].split(), rng.integers(5, 15))) for topic in topics]
train, test, y_train, y_test = train_test_split(texts, topics, random_state=0)

pipeline = Pipeline([("tfidf", TfidfVectorizer()), ("bayes", MultinomialNB())])
grid = {"tfidf__ngram_range": [(1, 1), (1, 2)], "bayes__alpha": [0.1, 1.0]}
search = GridSearchCV(pipeline, grid, cv=3).fit(train, y_train)
bernoulli = make_pipeline(CountVectorizer(), BernoulliNB()).fit(train, y_train)
logistic = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(train, y_train)

results = {
    "search": search.cv_results_["mean_test_score"],
    "winner": str(search.best_params_),
    "multinomial": f1_score(y_test, search.predict(test), average="macro"),
    "bernoulli": accuracy_score(y_test, bernoulli.predict(test)),
    "logistic": logistic.score(test, y_test),
}

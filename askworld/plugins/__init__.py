"""The built-in resource kinds, offered through the same hook as anyone else's."""

from askworld.registry import hookimpl


@hookimpl
def askworld_resource_kinds() -> dict[str, str]:
    return {
        "function": "askworld.plugins.function:Function",
        "field": "askworld.plugins.field:Field",
        "kb": "askworld.plugins.kb:KnowledgeBase",
        "ckb": "askworld.plugins.ckb:CandidateKnowledgeBase",
        "cmc": "askworld.plugins.cmc:SpellingClassifier",
        "http": "askworld.plugins.http:Http",
        "sparql": "askworld.plugins.sparql:Sparql",
        "sql": "askworld.plugins.sql:Sql",
        "llm": "askworld.plugins.llm:LanguageModel",
        "yesrate": "askworld.plugins.yesrate.source:YesRate",
    }

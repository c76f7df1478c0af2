"""The two questions that are put to networkx, each about one changed part of the graph."""

from collections.abc import Iterable

MIN_CORE = 5  # accounts that stay connected when any one of them is taken away


def independent_ties(edges: Iterable[tuple[str, str]]) -> int:
    """How many of these ties have no account in common."""
    import networkx as nx

    return len(nx.maximal_matching(nx.Graph(list(edges))))


def separable_parts(edges: Iterable[tuple[str, str]]) -> list[list[str]]:
    """Groups that one account at most holds together, the largest first. Empty if all is one."""
    import networkx as nx

    graph = nx.Graph(list(edges))
    cores = [sorted(block) for block in nx.biconnected_components(graph) if len(block) >= MIN_CORE]
    if len(cores) < 2:
        return []
    cores.sort(key=lambda core: (-len(core), core))
    home = {actor: at for at, core in reversed(list(enumerate(cores))) for actor in core}
    for layer in nx.bfs_layers(graph, list(home)):
        for actor in sorted(set(layer) - home.keys()):
            home[actor] = min(home[other] for other in graph[actor] if other in home)
    parts: list[list[str]] = [[] for _ in cores]
    for actor in sorted(home):
        parts[home[actor]].append(actor)
    return [part for part in parts if len(part) > 1]

"""Draws a coalition's accounts and the evidence between them."""

import math
from collections.abc import Iterator
from itertools import islice

import networkx as nx
import numpy as np
from markupsafe import Markup

from ringfence.report import CoalitionReport
from ringfence_services.console.pages import render

MOST_ACCOUNTS = 200
EDGES_AN_ACCOUNT = 3
WIDTH, HEIGHT, MARGIN = 480, 360, 14


def account_graph(coalition: CoalitionReport, *, linked: bool = False) -> Markup:
    """A large coalition is shown by a connected part of it. `linked` makes accounts clickable."""
    graph = _part_to_draw(coalition)
    rows = {member.account: member.rows for member in coalition.members}
    busiest = max((rows[account] for account in graph), default=0) or 1
    radius = float(np.clip(60 / math.sqrt(len(graph) + 1), 4.5, 10))
    places = _lay_out(graph)
    nodes = [
        (
            name,
            rows[name],
            *places[name],
            round(radius * (0.5 + (rows[name] / busiest) ** 0.5 / 2), 1),
        )
        for name in graph
    ]
    paths: dict[str, str] = {}
    for a, b, kind in graph.edges(data="kind"):
        paths[kind] = paths.get(kind, "") + "M{} {}L{} {}".format(*places[a], *places[b])
    values = {"nodes": nodes, "paths": paths, "width": WIDTH, "height": HEIGHT}
    return Markup(render("graph.html", coalition=coalition, linked=linked, **values))


def _part_to_draw(coalition: CoalitionReport) -> nx.Graph:
    whole = nx.Graph()
    whole.add_nodes_from(member.account for member in coalition.members)
    for a, b, kind, strength in sorted(coalition.edges, key=lambda edge: edge[3]):
        if a != b and a in whole and b in whole:
            whole.add_edge(a, b, kind=kind, strength=strength)
    if whole.number_of_edges():  # the newest members' edges may not be recorded yet
        whole.remove_nodes_from(list(nx.isolates(whole)))
    part = nx.Graph()
    part.add_nodes_from(islice(_walk(whole), MOST_ACCOUNTS))
    for account in part:
        edges = [edge for edge in whole.edges(account, data=True) if edge[1] in part]
        part.add_edges_from(sorted(edges, key=lambda e: -e[2]["strength"])[:EDGES_AN_ACCOUNT])
    return part


def _walk(graph: nx.Graph) -> Iterator[str]:
    for component in sorted(nx.connected_components(graph), key=len, reverse=True):
        hub = max(component, key=lambda account: (graph.degree(account), account))
        yield hub
        yield from (account for _, account in nx.bfs_edges(graph, hub))


def _lay_out(graph: nx.Graph) -> dict[str, tuple[float, float]]:
    if not graph:
        return {}
    # A faint pull to the centre keeps parts with no edge between them in view.
    anchored = graph.copy()
    anchored.add_weighted_edges_from((0, account, 0.1) for account in graph)
    found = nx.spring_layout(anchored, iterations=80, seed=0)
    points = np.array([found[account] for account in graph])
    points -= points.mean(0)
    points = points @ np.linalg.svd(points)[2].T  # the longer side lies flat
    points -= (points.max(0) + points.min(0)) / 2
    centre = np.array([WIDTH, HEIGHT]) / 2
    room = (centre - MARGIN) * min(1, 0.3 + len(graph) / 20)
    points = centre + points * (room / np.maximum(points.max(0), 1e-9)).min()
    return dict(zip(graph, map(tuple, points.round(1).tolist()), strict=True))

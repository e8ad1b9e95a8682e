<?php
// A Symfony application in one file, which renders a table with Twig.
require 'Symfony/Bundle/FrameworkBundle/autoload.php';
require 'Symfony/Bundle/TwigBundle/autoload.php';

use Symfony\Component\HttpFoundation\{Request, Response};

class Shop extends Symfony\Component\HttpKernel\Kernel {
    use Symfony\Bundle\FrameworkBundle\Kernel\MicroKernelTrait;

    public function registerBundles(): iterable {
        return [new Symfony\Bundle\FrameworkBundle\FrameworkBundle(), new Symfony\Bundle\TwigBundle\TwigBundle()];
    }

    public function getProjectDir(): string {
        return __DIR__;
    }

    protected function configureContainer(Symfony\Component\DependencyInjection\Loader\Configurator\ContainerConfigurator $container): void {
        $container->extension('framework', ['secret' => 'none', 'router' => ['utf8' => true]]);
    }

    protected function configureRoutes(Symfony\Component\Routing\Loader\Configurator\RoutingConfigurator $routes): void {
        $routes->add('list', '/')->controller([$this, 'listProducts']);
    }

    public function listProducts(Twig\Environment $twig): Response {
        $products = array_map(fn ($number) => ['name' => "<product $number>", 'price' => $number * 1.5], range(1, 5000));
        $row = '<tr><td>{{ product.name|title }}<td>{{ product.price|number_format(2) }}';
        return new Response(md5($twig->createTemplate("{% for product in products %}$row{% endfor %}")->render(['products' => $products])));
    }
}

(new Shop('prod', false))->handle(Request::create('/'))->send();
